"""The product's settings, with all state in a scratch folder."""

import atexit
import os
import shutil
import tempfile

os.environ["GPUPORTAL_DATA_DIR"] = scratch = tempfile.mkdtemp(prefix="gpuportal-tests-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)

from gpuportal.settings import *  # noqa: E402, F403

SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405
    # A file, not memory, so that tests of concurrent changes meet the real locking.
    DATABASES["default"]["TEST"] = {"NAME": f"{scratch}/test.sqlite3"}  # noqa: F405
