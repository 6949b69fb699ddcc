"""Which Unix user a job runs as."""

import os
import pwd

from scheduling.backends.protocol import Launch, LaunchRefused

from .supervisor.order import UnixUser

BUILT_IN_ACCOUNT = "nobody"


def user_for(launch: Launch, *, isolated: bool, data_owner_uid: int) -> UnixUser:
    portal_is_root = os.geteuid() == 0
    if launch.built_in and portal_is_root:
        return _other_user(BUILT_IN_ACCOUNT, data_owner_uid)
    if launch.built_in or not isolated:
        return _portal_user()
    if not launch.run.unix_account:
        raise LaunchRefused("You have no Unix account to run jobs as. Ask an administrator to set yours.")
    user = _other_user(launch.run.unix_account, data_owner_uid)
    if not portal_is_root:
        raise LaunchRefused("Jobs are isolated, but the worker is not root. Tell an administrator.")
    return user


def _other_user(name: str, data_owner_uid: int) -> UnixUser:
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise LaunchRefused(f"This machine has no Unix account named {name!r}.") from None
    if entry.pw_uid == 0:
        raise LaunchRefused(f"The Unix account {name!r} is root, and jobs never run as root.")
    if entry.pw_uid == data_owner_uid:
        raise LaunchRefused(f"The Unix account {name!r} owns the portal's data, so no job may run as it.")
    return UnixUser(name, entry.pw_uid, entry.pw_gid, os.getgrouplist(name, entry.pw_gid), entry.pw_dir)


def _portal_user() -> UnixUser:
    uid = os.geteuid()
    try:
        home = pwd.getpwuid(uid).pw_dir
    except KeyError:
        home = "/"
    return UnixUser(user_name(uid), uid, os.getegid(), os.getgroups(), home)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # as in a container that was started with a bare uid
        return str(uid)
