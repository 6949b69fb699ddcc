from django.contrib.auth.views import LogoutView
from django.urls import path, re_path

from .views import machine_tokens, people, profile, settings, sign_in

urlpatterns = [
    path("welcome/<str:key>/", sign_in.welcome, name="welcome"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", sign_in.change_password, name="change-password"),
    path("password/forgotten/", sign_in.forgotten_password, name="forgotten-password"),
    path("password/<uidb64>/<token>/", sign_in.choose_password, name="choose-password"),
    path("profile/", profile.profile, name="profile"),
    path("profile/tokens/<int:pk>/revoke/", profile.revoke_token, name="revoke-token"),
    re_path(r"^profile/terminal/(?P<digest>[0-9a-f]{64})/$", profile.terminal_login, name="terminal-login"),
    path("notifications/", profile.notification_list, name="notifications"),
    path("notifications/<int:pk>/", profile.open_notification, name="open-notification"),
    path("notifications/preferences/", settings.preferences, name="preferences"),
    path("settings/", settings.site_settings, name="site-settings"),
    path("settings/machine-tokens/", machine_tokens.token_list, name="machine-tokens"),
    path("settings/machine-tokens/<int:pk>/revoke/", machine_tokens.revoke, name="revoke-machine-token"),
    path("people/", people.person_list, name="people"),
    path("people/new/", people.add_person, name="add-person"),
    path("people/<int:pk>/", people.change_person, name="change-person"),
    path("people/<int:pk>/password-link/", people.password_link, name="password-link"),
]
