"""Migrating takes most of a portal's first start. So it is done once, and each test's portal gets a copy."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import django

ROOT = Path(__file__).resolve().parent.parent
KEPT = ROOT / ".pytest_cache" / "databases"
NAME = "portal.sqlite3"


def put_empty_database(data_dir):
    sources = b"".join(path.read_bytes() for path in sorted(ROOT.glob("[!.]*/**/migrations/*.py")))
    kept = KEPT / hashlib.sha256(django.__version__.encode() + sources).hexdigest()
    KEPT.mkdir(parents=True, exist_ok=True)
    with (KEPT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            _migrate(kept)
    data_dir.mkdir(0o700, exist_ok=True)
    shutil.copy(kept, data_dir / NAME)


def _migrate(kept):
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:
        command = [sys.executable, ROOT / "manage.py", "migrate", "--verbosity=0"]
        subprocess.run(command, env={"PATH": os.defpath, "GPUPORTAL_DATA_DIR": folder}, check=True)
        Path(folder, NAME).rename(kept)
