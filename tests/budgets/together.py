import threading

from django.db import connection

from gpuportal.core.errors import Refused


def together(*actions):
    """Run each action in a thread of its own, at the same moment, and return results and refusals."""
    barrier, results = threading.Barrier(len(actions)), []

    def run(action):
        barrier.wait()
        try:
            results.append(action())
        except Refused as refusal:
            results.append(refusal)
        finally:
            connection.close()

    threads = [threading.Thread(target=run, args=[action]) for action in actions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == len(actions)
    return results
