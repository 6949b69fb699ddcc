"""Stands in for the address that a run has in GPUPORTAL_SAVED_URL."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.saves.append(self.path)
        self.send_response(204)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"saved": bool(self.server.saves)}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def saved_url():
    """Gives a server with its `url`, and the `saves` that were posted to it."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.saves, server.url = [], f"http://127.0.0.1:{server.server_port}/saved/run-1:secret/"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
