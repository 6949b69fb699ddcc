"""Storage that maps owners, made with FUSE."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

# Every file is shown as bin's, whoever made it, as with an EFS access point or NFS's all_squash.
ONE_OWNER = ("--force-user=bin", "--force-group=bin", "--create-as-mounter")
OPEN_TO_ALL = "--perms=a+rwD"


@contextmanager
def mapped(folder, *options):
    """Makes `folder`."""
    if os.geteuid() != 0 or not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("Storage that maps owners needs root, FUSE and bindfs.")
    folder.mkdir()
    folder.chmod(0o1777)
    subprocess.run(["bindfs", *options, folder, folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
