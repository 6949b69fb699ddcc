"""A real SMTP server for mail and a real HTTP server for the webhook, both on loopback."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller

from gpuportal.core import delivery, notifications


class Mailbox:
    def __init__(self):
        self.mails, self.answer = [], "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("250"):
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.answer

    def collect(self):
        delivery.deliver_due()
        mails, self.mails = self.mails, []
        return mails


@pytest.fixture
def mailbox(lab, settings):
    for person in (lab.director, lab.bob):
        person.email = f"{person.username}@example.org"
        person.save()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Controller(box := Mailbox(), hostname="127.0.0.1", port=port)
    server.start()
    settings.SENDS_MAIL, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", port
    yield box
    server.stop()


@pytest.fixture
def channel(lab):
    """What the webhook has been posted. Set `channel.status` to make it fail."""

    class Posts(list):
        status = 200

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if posts.status == 200:
                posts.append(body["text"])
            self.send_response(posts.status)
            self.end_headers()

    posts, server = Posts(), HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    notifications.change_site_settings(
        actor=lab.director, webhook_url=f"http://127.0.0.1:{server.server_port}/hook"
    )
    delivery.deliver_due()
    assert "connected GPU Portal" in posts.pop()
    yield posts
    server.shutdown()
    server.server_close()
