"""Django's settings. They come from the environment alone, and reading them changes nothing."""

from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from agentdesk import state

env = environ.Env()
PACKAGE_DIR = Path(__file__).parent
STATE_DIR = state.folder()


def _database() -> dict[str, Any]:
    url = env.str("DATABASE_URL", "")
    if not url:
        return {
            "ENGINE": "agentdesk.database.sqlite",
            "NAME": state.sqlite_file(),
            "OPTIONS": {
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; "
                "PRAGMA secure_delete=ON",
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
            },
        }
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgresql://user:password@host/name. "
            "Leave it unset to use SQLite."
        )
    config: dict[str, Any] = env.db_url_config(url)
    # A process that freezes inside a transaction must not keep its locks from all the others.
    bounded = "-c idle_in_transaction_session_timeout=15s"
    # Compiling a page's query, or starting workers for it, takes longer than running it.
    simple = "-c jit=off -c parallel_setup_cost=50000"
    # Under the default, which is for spinning disks, every call is read to find a long run's.
    indexed = "-c random_page_cost=1.1"
    given = config.get("OPTIONS", {})
    # Where two options name the same setting, the last holds.
    options = f"{bounded} {simple} {indexed} {given.get('options', '')}"
    usual = {"connect_timeout": 5, "prepare_threshold": 2}
    config["OPTIONS"] = usual | given | {"options": options}
    return config | {"ENGINE": "agentdesk.database.postgresql", "CONN_HEALTH_CHECKS": True}


DEBUG = False
SECRET_KEY = state.secret_key()
SIGNING_KEY_FILE = state.signing_key_file()
DATABASES = {"default": _database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
REDIS_URL = env.str("REDIS_URL", "")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://", "redis+socket://")):
    raise ImproperlyConfigured(
        "REDIS_URL must look like redis://host:6379/0 or rediss://host:6380/0."
    )

# The address that people use, when it is not this machine's own.
PUBLIC_URL = env.str("AGENTDESK_URL", "").rstrip("/")
_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (_public.scheme not in ("http", "https") or not _public.hostname or _public.path):
    raise ImproperlyConfigured("AGENTDESK_URL must look like https://desk.example.com.")
LINK_BASE = PUBLIC_URL or "http://127.0.0.1:8000"  # `serve` puts its own address here.
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
if _public.scheme == "https":  # Only a proxy in front of the desk can provide that.
    SECURE_HSTS_SECONDS, SECURE_SSL_REDIRECT = 365 * 24 * 3600, True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^metrics$"]
# Only these peers may say who their client is. Without a proxy, anyone who said so would be lying.
TRUSTED_PROXIES = env.str("FORWARDED_ALLOW_IPS", "127.0.0.1,::1" if SESSION_COOKIE_SECURE else "")
# Whether other hosts of the domain must use HTTPS too, for good, is not the desk's to say.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CSRF_FAILURE_VIEW = "agentdesk.web.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 1024 * 1024

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "ninja",
    "traces",
    "approvals",
    "agentdesk.accounts",
    "agentdesk.runtime",
    "agentdesk.searches",
    "agentdesk.advisers",
    "agentdesk.uploads",
    "agentdesk.experiments",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
    "agentdesk.web.errors.Unavailable",
    "agentdesk.web.masks.Masks",
]
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"
ROOT_URLCONF = "agentdesk.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.jinja2.Jinja2",
        # The first is their place in a wheel, the second in a checkout.
        "DIRS": [PACKAGE_DIR / "templates", PACKAGE_DIR.parent / "templates"],
        "OPTIONS": {
            "environment": "agentdesk.web.templating.environment",
            "context_processors": ["agentdesk.web.frame.context"],
        },
    },
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [PACKAGE_DIR / "web" / "static"]
WHITENOISE_USE_FINDERS = True
TIME_ZONE = "UTC"
USE_I18N = False

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'none'"],
        "script-src": ["'self'"],
        "style-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "connect-src": ["'self'"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"}
]
# Counting by name and address together keeps a stranger from locking out the on-call engineer.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_CALLABLE = "agentdesk.web.signin.locked_out"
AXES_VERBOSE = False

LOG_FORMAT = env.str("AGENTDESK_LOG", "") or "text"
if LOG_FORMAT not in ("text", "json"):
    raise ImproperlyConfigured("AGENTDESK_LOG must be text or json.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"},
        "json": {"()": "agentdesk.logs.JsonFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "traces.audit": {"level": "INFO" if LOG_FORMAT == "json" else "WARNING"},
        "axes": {"level": "ERROR"},
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
    },
}
