"""A real OpenID provider on loopback: django-oauth-toolkit, in a process of its own.

    python provider.py FOLDER REDIRECT_URL

It prints its port. Whoever FOLDER/claims.json describes is signed in to it.
"""

import json
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

import django
from django.conf import settings
from jwcrypto.jwk import JWK

folder, redirect_url = Path(sys.argv[1]), sys.argv[2]
settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "provider.sqlite3"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
    MIDDLEWARE=[f"{__name__}.signed_in"],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA").export_to_pem(True, None).decode(),
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
        "PKCE_REQUIRED": True,
        "SCOPES": {"openid": "", "profile": "", "email": ""},
    },
)
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.core.handlers.wsgi import WSGIHandler  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


def claims():
    return json.loads((folder / "claims.json").read_text())


class Validator(OAuth2Validator):
    oidc_claim_scope = None

    def get_additional_claims(self, request):
        return claims()


def signed_in(get_response):
    def middleware(request):
        request.user, _ = User.objects.get_or_create(username="whoever")
        return get_response(request)

    return middleware


urlpatterns = [path("", include("oauth2_provider.urls"))]

call_command("migrate", verbosity=0)
Application.objects.create(
    client_id="portal",
    client_secret="open sesame",
    client_type="confidential",
    authorization_grant_type="authorization-code",
    algorithm="RS256",
    redirect_uris=redirect_url,
    skip_authorization=True,
)
with make_server("127.0.0.1", 0, WSGIHandler()) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
