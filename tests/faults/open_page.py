"""The queue, left open in a browser. It refreshes as static/live.js does."""

import re
from urllib.request import Request, urlopen

SIGN_IN = """
from django.conf import settings
from django.test import Client
from gpuportal.core.models import User

client = Client()
client.force_login(User.objects.get(username="alice"))
print(f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}")
"""


class OpenQueue:
    def __init__(self, portal):
        self._portal, self._stamp, self._text = portal, "none", ""
        self._cookie = portal.manage("shell", "--command", SIGN_IN).split()[-1]

    def newest_job_shown(self):
        headers = {"Cookie": self._cookie, "HX-Request": "true", "Live-Stamp": self._stamp}
        with urlopen(Request(f"{self._portal.url}/jobs/", headers=headers), timeout=30) as response:
            if response.status != 204:
                self._stamp, self._text = response.headers["Live-Stamp"], response.read().decode()
        return max(map(int, re.findall(r'href="/jobs/(\d+)/"', self._text)), default=0)
