"""Django and Celery settings. All that a site may change comes from the environment: see docs/operating.md."""

from pathlib import Path

import environ

env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
IN_CHECKOUT = (PACKAGE_DIR.parent / "manage.py").exists()
ASSETS_DIR = PACKAGE_DIR.parent if IN_CHECKOUT else PACKAGE_DIR / "_assets"

# The portal

DATA_DIR = Path(env.str("GPUPORTAL_DATA_DIR", "~/.local/share/gpuportal")).expanduser().resolve()
DEMO = env.bool("GPUPORTAL_DEMO", False)
JOB_MODE = env.str("GPUPORTAL_JOB_MODE", "shared")
DISPATCH_EVERY_S = env.float("GPUPORTAL_DISPATCH_EVERY_S", 2.0)

# Django

SECRET_KEY = env.str("GPUPORTAL_SECRET_KEY", "")
DEBUG = env.bool("GPUPORTAL_DEBUG", False)
ALLOWED_HOSTS = env.list("GPUPORTAL_ALLOWED_HOSTS", default=["127.0.0.1", "localhost"])
TIME_ZONE = env.str("GPUPORTAL_TIME_ZONE", "UTC")
USE_I18N = False
ROOT_URLCONF = "gpuportal.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "gpuportal.core",
    "budgets",
    "scheduling",
    "metrics",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
]

DATABASES = {"default": env.db_url("DATABASE_URL", f"sqlite:///{DATA_DIR / 'portal.sqlite3'}")}
