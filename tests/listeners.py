"""A real SMTP server for mail and a real HTTP server for the webhook, both on loopback."""

import email
import email.policy
import json
import socket
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import pytest
from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gpuportal.core.services import delivery, notifications


def loopback_certificate(folder):
    """The path of a file with a self-signed certificate for 127.0.0.1, and its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=tests")
    draft = x509.CertificateBuilder().subject_name(name).issuer_name(name).public_key(key.public_key())
    draft = draft.serial_number(1).not_valid_before(datetime(2020, 1, 1, tzinfo=UTC))
    draft = draft.not_valid_after(datetime(2120, 1, 1, tzinfo=UTC))
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate, pem = (
        draft.add_extension(host, critical=False).sign(key, hashes.SHA256()),
        serialization.Encoding.PEM,
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := folder / "loopback.pem").write_bytes(certificate.public_bytes(pem) + secret)
    return str(path)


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
