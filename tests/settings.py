"""The product's settings, with all state in a scratch folder.

Each pytest worker has a folder of its own. So it has its own secret key too, and with that its own prefix for
keys in Redis, which lets all workers share one server.
"""

import atexit
import os
import shutil
import tempfile

os.environ["GPUPORTAL_DATA_DIR"] = scratch = tempfile.mkdtemp(prefix="gpuportal-tests-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)
os.environ.pop("GPUPORTAL_SECRET_KEY", None)

from gpuportal.settings import *  # noqa: E402, F403

SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Finds a static file when it is asked for. Otherwise every test client would first index all of them.
WHITENOISE_AUTOREFRESH = True
# Each test begins with an empty cache, and emptying Redis would take the other workers' messages too.
CACHES = {"default": IN_MEMORY}  # noqa: F405

if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405
    # A file, not memory, so that tests of concurrent changes meet the real locking.
    DATABASES["default"]["TEST"] = {"NAME": f"{scratch}/test.sqlite3"}  # noqa: F405
