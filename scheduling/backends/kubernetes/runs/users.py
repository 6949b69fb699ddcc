"""Which Unix user a job runs as. The portal's machine must know the same ids as the cluster's storage."""

import os
import pwd
from collections.abc import Sequence
from dataclasses import dataclass

from scheduling.backends.protocol import Launch, LaunchRefused

BUILT_IN_ACCOUNT = "nobody"


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    groups: Sequence[int]
    home: str


def user_for(launch: Launch) -> User:
    return user_named(BUILT_IN_ACCOUNT if launch.built_in else launch.run.unix_account)


def user_named(name: str) -> User:
    if not name:
        raise LaunchRefused("You have no Unix account to run jobs as. Ask an administrator to set yours.")
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise LaunchRefused(f"The portal's machine has no Unix account named {name!r}.") from None
    if entry.pw_uid == 0:
        raise LaunchRefused(f"The Unix account {name!r} is root, and jobs never run as root.")
    return User(name, entry.pw_uid, entry.pw_gid, os.getgrouplist(name, entry.pw_gid), entry.pw_dir)
