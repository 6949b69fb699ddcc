"""Django and Celery settings. What a site may change comes from the variables in environment.py."""

import hashlib
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from gpuportal import environment as env
from gpuportal import limits
from gpuportal.server.data_folder import noted_port, prepare_data_folder, stored_secret_keys
from metrics.collector.batch import SAMPLE_EVERY_S

PACKAGE_DIR = Path(__file__).resolve().parent
IN_CHECKOUT = (PACKAGE_DIR.parent / "manage.py").exists()
ASSETS_DIR = PACKAGE_DIR.parent if IN_CHECKOUT else PACKAGE_DIR / "_assets"
# For messages. Where deploy/install has put the portal, plain `gpuportal` lacks its settings and its data.
_INSTALLED_COMMAND = "sudo gpuportal-admin" if sys.prefix == "/opt/gpuportal" else "gpuportal"
MANAGE_COMMAND = f"{'./run' if IN_CHECKOUT else _INSTALLED_COMMAND} manage"

# The portal

DATA_DIR = env.setting("GPUPORTAL_DATA_DIR", prepare_data_folder, must_be="a folder to write in")
QUEUE_DIR = DATA_DIR / "queue"
DEMO = env.switch("GPUPORTAL_DEMO")
DISPATCH_EVERY_S = 2
FORECAST_EVERY_S = 3 if DEMO else 15
SERVICE_USER = env.text("GPUPORTAL_SERVICE_USER")
JOB_MODE = env.one_of("GPUPORTAL_JOB_MODE", "shared", "isolated")
REQUESTS_A_SECOND = env.count("GPUPORTAL_REQUESTS_A_SECOND")

# Its address. The portal speaks only HTTP, so one that starts with https:// is that of a proxy.

WEB = ("http", "https")
LOOPBACK_NAMES = ["127.0.0.1", "localhost"]
PORTAL_URL = env.address(
    "GPUPORTAL_URL", WEB, "https://portal.example.org", f"http://127.0.0.1:{noted_port(DATA_DIR)}", bare=True
)
PORTAL_HOST = str(urlsplit(PORTAL_URL).hostname)
BEHIND_PROXY = PORTAL_URL.startswith("https://")
ALLOWED_HOSTS = env.text("GPUPORTAL_ALLOWED_HOSTS").replace(",", " ").split() or [
    *LOOPBACK_NAMES,
    PORTAL_HOST,
]
HSTS_COVERS = env.one_of("GPUPORTAL_HSTS", "host", "subdomains", "preload")
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    CSRF_TRUSTED_ORIGINS = [PORTAL_URL]
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(PORTAL_URL).netloc
    # Programs on the portal's own machine ask for these without going through the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^metrics$", r"^api/v1/samples/$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = HSTS_COVERS != "host"
    SECURE_HSTS_PRELOAD = HSTS_COVERS == "preload"
    # These ask for both. But other servers live on the subdomains, and browsers cannot be made to forget.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
elif PORTAL_HOST in LOOPBACK_NAMES:
    # These ask for TLS, which adds nothing to traffic that never leaves the machine.
    SILENCED_SYSTEM_CHECKS = ["security.W004", "security.W008", "security.W012", "security.W016"]

# Signing in through OpenID Connect

OIDC_ISSUER = env.address("GPUPORTAL_OIDC_ISSUER", WEB, "https://login.example.org")
OIDC_CLIENT_ID = env.text("GPUPORTAL_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("GPUPORTAL_OIDC_CLIENT_SECRET")
OIDC_SCOPES = env.text("GPUPORTAL_OIDC_SCOPES")
OIDC_GROUPS_CLAIM = env.text("GPUPORTAL_OIDC_GROUPS_CLAIM")
OIDC_UNIX_CLAIM = env.text("GPUPORTAL_OIDC_UNIX_CLAIM")
if len({bool(OIDC_ISSUER), bool(OIDC_CLIENT_ID), bool(OIDC_CLIENT_SECRET)}) > 1:
    raise ImproperlyConfigured(
        "Set all or none of GPUPORTAL_OIDC_ISSUER, GPUPORTAL_OIDC_CLIENT_ID and GPUPORTAL_OIDC_CLIENT_SECRET."
    )
if "openid" not in OIDC_SCOPES.split():
    raise ImproperlyConfigured("GPUPORTAL_OIDC_SCOPES must be words with spaces between, among them openid.")

# Django

SECRET_KEY, *OLD_SECRET_KEYS = env.setting(
    "GPUPORTAL_SECRET_KEY",
    lambda key: [key] if key else stored_secret_keys(DATA_DIR),
    must_be="set, unless the file secret_key in GPUPORTAL_DATA_DIR can be used",
)
# These only decrypt. Django's own fallbacks would also keep alive the sessions that a leaked key can forge.
OLD_SECRET_KEYS += env.text("GPUPORTAL_OLD_SECRET_KEYS").split()
DEBUG = env.switch("GPUPORTAL_DEBUG")
TIME_ZONE = env.time_zone("GPUPORTAL_TIME_ZONE")
USE_I18N = False
LANGUAGE_CODE = "en-gb"  # for dates that read 8 Feb 2027
ROOT_URLCONF = "gpuportal.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "django_filters",
    "django_htmx",
    "template_partials",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "gpuportal",
    "gpuportal.core",
    "budgets",
    "scheduling",
    "metrics",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "gpuportal.core.web.middleware.content_security_policy",
    "scheduling.live.stamps.answer_unchanged",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "gpuportal.core.web.request_limits.limit_rate",
    "gpuportal.core.web.request_limits.limit_size",
    "gpuportal.core.api.middleware.api_conventions",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "gpuportal.core.web.middleware.SignInRequiredMiddleware",
    "gpuportal.core.web.repeated_forms.carry_out_once",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

FORM_RENDERER = "gpuportal.core.web.forms.Renderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "gpuportal.core.templatetags.portal",
                "gpuportal.core.templatetags.form_keys",
                "template_partials.templatetags.partials",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "gpuportal.views.navigation.navigation",
            ],
        },
    }
]

STATIC_URL = "static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
STATICFILES_FINDERS = [
    "django.contrib.staticfiles.finders.FileSystemFinder",
    "django.contrib.staticfiles.finders.AppDirectoriesFinder",
    "metrics.plotly_finder.PlotlyFinder",
]
WHITENOISE_USE_FINDERS = True  # so that nobody has to run collectstatic

DATABASES = {"default": env.database("DATABASE_URL", DATA_DIR / "portal.sqlite3")}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # SQLite has no row locks. IMMEDIATE makes each transaction wait for the one write lock instead.
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        # With less than FULL, a power cut undoes commits that have been answered or acted on.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;",
    }
DATABASES["default"] |= {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
DATABASE_DISK = env.text("GPUPORTAL_DATABASE_DISK", env.usual_folder_of(DATABASES["default"]))

AUTH_USER_MODEL = "core.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"

# Tells this portal from another on the same host or Redis, such as the demo.
INSTALL_ID = hashlib.sha256(f"install {SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"gpuportal_{INSTALL_ID}"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "filters": {"not_health_check": {"()": "gpuportal.core.logs.NotHealthCheck"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR", "filters": ["not_health_check"]},
    },
}

DATA_UPLOAD_MAX_MEMORY_SIZE = limits.CALL_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = limits.FORM_FIELDS

# Mail

EMAIL_URL = env.address(
    "EMAIL_URL", ("smtp", "smtps", "smtp+tls", "smtp+ssl"), "smtp+tls://user:password@host:587"
)
SENDS_MAIL = bool(EMAIL_URL)
if SENDS_MAIL:
    # django-environ takes smtps for STARTTLS. Everywhere else it means TLS at once.
    globals().update(environ.Env.email_url_config(re.sub("(?i)^smtps:", "smtp+ssl:", EMAIL_URL)))
DEFAULT_FROM_EMAIL = env.text("GPUPORTAL_MAIL_FROM")
EMAIL_TIMEOUT = 10

# The API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["gpuportal.core.api.authentication.TokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["gpuportal.core.api.authentication.TokenAllowsMethod"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["gpuportal.core.api.parser.JSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["gpuportal.core.api.filtering.KnownFilters"],
    "DEFAULT_PAGINATION_CLASS": "gpuportal.core.api.pagination.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "gpuportal.core.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "gpuportal.core.api.errors.handle_error",
    "UNICODE_JSON": False,  # an error can quote text that is not valid Unicode
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "GPU Portal",
    "VERSION": "1",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`. Make a token on your profile page.",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "ENUM_NAME_OVERRIDES": {
        "JobState": "scheduling.models.Job.State",
        "RequestState": "budgets.models.Request.State",
        "RequestKind": "budgets.models.Request.Kind",
        "OutcomeKind": "budgets.models.Outcome.Kind",
        "EntryKind": "budgets.models.LedgerEntry.Kind",
        "FlagKind": "metrics.models.Flag.Kind",
        "MembershipRole": "budgets.models.Membership.Role",
        "GroupRole": "budgets.models.GroupRule.Role",
        "RateKind": "budgets.models.Rate.Kind",
        "NotificationKind": "gpuportal.core.models.Notification.Kind",
    },
}

# The cache. Without Redis, each web process has its own.

REDIS_URL = env.address("REDIS_URL", ("redis", "rediss"), "redis://127.0.0.1:6379/0")
IN_REDIS = {
    "BACKEND": "gpuportal.core.cache.RedisCache",
    "LOCATION": REDIS_URL,
    "KEY_PREFIX": f"gpuportal:{INSTALL_ID}:cache",
}
IN_MEMORY = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 100}}
CACHES = {"default": IN_REDIS if REDIS_URL else IN_MEMORY}

# Celery. The database is the only truth, so a task that the broker loses is made up for by the next beat.

if REDIS_URL:
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, object] = {
        "global_keyprefix": f"gpuportal:{INSTALL_ID}:",
        # Without these, beat and the workers would wait for ever on a server that has gone silent.
        "socket_timeout": 5,
        "socket_connect_timeout": 5,
    }
    CELERY_WORKER_PREFETCH_MULTIPLIER = 1
else:
    CELERY_BROKER_URL = "filesystem://localhost"  # kombu warns if there is no host
    CELERY_BROKER_TRANSPORT = "gpuportal.server.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": QUEUE_DIR, "polling_interval": 0.1}
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # with a limit, this transport stalls on a burst

CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_REDIRECT_STDOUTS = False  # it would log a crash one character to a line
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_TASK_DEFAULT_QUEUE = "default"
# Only the worker of the dispatch queue needs privileges, and only the forecast queue takes long.
CELERY_TASK_ROUTES = {
    "scheduling.dispatch_*": {"queue": "dispatch"},
    "scheduling.tidy_files": {"queue": "dispatch"},
    "scheduling.keep_accounts_in_step": {"queue": "dispatch"},
    "scheduling.forecast_*": {"queue": "forecast"},
}
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": period, "options": {"expires": 2 * period}}
    for task, period in [
        ("scheduling.dispatch_all", DISPATCH_EVERY_S),
        ("scheduling.forecast_all", FORECAST_EVERY_S),
        ("metrics.scrape_all", SAMPLE_EVERY_S),
        ("metrics.digest", 10),
        ("metrics.review_flags", 10 if DEMO else 60),
        ("metrics.tell_of_silent_drivers", 60),
        ("metrics.roll_up_samples", 600),
        ("scheduling.look_for_stalled_logs", 120),
        ("scheduling.warn_of_running_out", 120),
        ("budgets.follow_booking_requests", 300),
        ("budgets.remind", 300),
        ("budgets.close_months", 3600),
        ("metrics.report", 60),
        ("core.deliver", 30),
        ("core.tidy", 3600),
        ("scheduling.tidy_files", 60),
        ("scheduling.keep_accounts_in_step", 30),
        ("scheduling.apply_retention", 3600),
        ("scheduling.verify_books", 3600),  # only the day's first does anything
        *([("demo.keep_busy", 5), ("demo.sample", 10)] if DEMO else []),
    ]
}
