from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.password_links import new_password_path
from gpuportal.core.services.usernames import stored_spelling
from gpuportal.demo.cast import SIGN_INS, demo_password


class Command(BaseCommand):
    help = "Print how to sign in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--url", default=settings.PORTAL_URL, help="the portal's address")
        parser.add_argument("--user", help="print a link at which this person can choose a new password")

    def handle(self, *args: Any, url: str, user: str | None, **options: Any) -> None:
        url = url.rstrip("/")
        if user:
            person = User.objects.filter(username=stored_spelling(user)).first()
            if person is None:
                raise CommandError(f"Nobody has the username {user}.")
            if not person.is_active:
                raise CommandError(f"{person} is deactivated.")
            self.stdout.write(f"{person} can choose a password at:\n  {url}{new_password_path(person)}")
        elif settings.DEMO:
            usernames = ", ".join(person.username for person in SIGN_INS)
            self.stdout.write("This is a made-up lab. Open the address and choose a role, or sign in with")
            self.stdout.write(f"  username: {usernames}\n  password: {demo_password()}")
        elif people.has_administrator():
            self.stdout.write("Sign in with your username and password.")
            self.stdout.write(f"If it is lost: {settings.MANAGE_COMMAND} welcome --url {url} --user USERNAME")
        else:
            self.stdout.write(f"Create the first administrator at:\n  {url}{people.welcome_path()}")
