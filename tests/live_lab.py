"""The cast of lab.py in a running portal, used through its API."""

import json

import httpx2

from tests.waiting import wait_for

SET_UP = """
import json
from gpuportal.core.services import people
from gpuportal.core.services.tokens import create_token
from tests.lab import Lab

lab = Lab(backend={backend!r}, options={options!r})
lab.configure(min_slice_s=1, quick_max_gpus=0, patience_s=0, **{settings!r})
half = lab.pool.gpus / 2
for account in (lab.language, lab.chat, lab.vision):
    lab.fund(account, half)
for person, unix_account in ((lab.alice, "daemon"), (lab.bob, "games")):
    people.change_person(actor=lab.director, person=person, unix_account=unix_account)
cast = (lab.director, lab.alice, lab.bob)
print(json.dumps({{person.username: create_token(actor=person, name="test")[1] for person in cast}}))
"""
PROJECTS = {"alice": "language/chat", "bob": "vision"}


class CallFailed(Exception):
    pass


class LabApi:
    """`tokens` are those of director, alice and bob."""

    def __init__(self, portal, tokens, *, timeout_s=30):
        self.portal = portal
        self._tokens = tokens
        self._client = httpx2.Client(base_url=f"{portal.url}/api/v1/", trust_env=False, timeout=timeout_s)

    def environment_of(self, username):
        """For the `gpuportal` command."""
        return {"GPUPORTAL_URL": self.portal.url, "GPUPORTAL_TOKEN": self._tokens[username]}

    def get(self, path):
        return self._call("director", "GET", path)

    def post(self, username, path, body=None):
        return self._call(username, "POST", path, body)

    def submit(self, username, **job):
        """Return the job's id."""
        job = {"project": PROJECTS[username], "pool": "h100"} | job
        return self._call(username, "POST", "jobs/", job)["id"]

    def adopted(self, submission_id):
        return wait_for(lambda: self.get(f"jobs/?submission_id={submission_id}")["results"], 60)[0]["id"]

    def state(self, job_id):
        return self.get(f"jobs/{job_id}/")["state"]

    def runs(self, job_id):
        return sorted(self.get(f"jobs/{job_id}/runs/")["results"], key=lambda run: run["number"])

    def _call(self, username, method, path, body=None):
        # No connection is kept, since the portal may be restarted.
        headers = {"Authorization": f"Bearer {self._tokens[username]}", "Connection": "close"}
        response = self._client.request(method, path, json=body, headers=headers)
        if not response.is_success:
            raise CallFailed(response.text)
        return response.json()


class LiveLab(LabApi):
    """chat and vision each have half of the pool. alice's Unix account is daemon, and bob's is games."""

    def __init__(self, portal, backend, options, **settings):
        set_up = SET_UP.format(backend=backend, options=options, settings=settings)
        printed = portal.manage("shell", "--command", set_up)
        super().__init__(portal, json.loads(printed.splitlines()[-1]))
        self.gpus = self.get("pools/h100/")["gpus"]
