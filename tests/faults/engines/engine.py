"""What a stage asks of whatever runs its jobs. The defaults suit one that keeps no records of its own."""

import shlex
import sys


class Engine:
    """Two nodes. A subclass takes the stage's ExitStack, and leaves its shutdown there."""

    # For the portal's cluster.
    backend: str
    options: dict
    gpus: int
    # Whether the portal's stepped clock is the only one that counts.
    shares_the_clock = False
    # A folder for the jobs' logs that needs a small disk, unless they are among the portal's data.
    logs_folder = None
    # Where the jobs' evidence goes, if nodes do not see all of this machine's folders.
    evidence_folder = None
    # The start of the shell command that runs witness.py on a node.
    python = f"exec {shlex.quote(sys.executable)}"
    # The names of the jobs that it accepted, and had no record of after a crash.
    forgotten = frozenset()

    def submit(self, lab, chance, username, **job):
        """`job` has the API's fields. CallFailed means that it may or may not have arrived."""
        lab.submit(username, **job)

    def owners_on_their_way(self, lab):
        """One for each job that the engine has accepted, and that the portal has yet to take in."""
        return []

    def as_witnessed(self, job, runs, journal):
        """The API's runs, with the `number` that the job saw, and what else evidence.py asks of a run."""
        return runs

    def kept_from_starting_s(self, moment):
        """How long its own outage may have held back a process that began at this moment of the journal."""
        return 0

    def may_have_forgotten(self, moment):
        """Whether what happened at this moment of the journal was just before a crash of the engine's."""
        return False

    def wrongs_in_own_record(self, runs, *, are_all):
        """Where its own accounting differs from these runs, which have ended."""
        return []
