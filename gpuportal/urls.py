from django.contrib import admin
from django.urls import include, path

from .views import health, home, oidc, setup, sign_in

urlpatterns = [
    path("", home.home, name="home"),
    path("healthz", health.healthz, name="healthz"),
    path("setup/", setup.guide, name="setup"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/demo/<slug:username>/", sign_in.demo_sign_in, name="demo-sign-in"),
    path("sign-in/oidc/", oidc.begin, name="oidc-begin"),
    path("sign-in/oidc/callback/", oidc.callback, name="oidc-callback"),
    # The admin's own form would let passwords be guessed without limit.
    path("admin/login/", sign_in.SignIn.as_view(), name="admin-sign-in"),
    path("admin/", admin.site.urls),
    path("api/v1/", include("gpuportal.api_urls")),
    path("", include("gpuportal.core.urls")),
    path("", include("budgets.urls")),
    path("", include("scheduling.urls")),
    path("", include("metrics.urls")),
    path("", include("metrics.reports.urls")),
]
