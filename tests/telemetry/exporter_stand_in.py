"""dcgm-exporter, played by a server on loopback. The lines are written after its format, not recorded."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote


def lines(host="n1", gpu=0, labels="", stamp="", **figures):
    own = f'gpu="{gpu}",UUID="GPU-{host}-{gpu}",modelName="NVIDIA H100, \\"80GB\\"",Hostname="{host}"{labels}'
    return "".join(
        f"# TYPE DCGM_FI_DEV_{name} gauge\nDCGM_FI_DEV_{name}{{{own}}} {value}{stamp}\n"
        for name, value in figures.items()
    )


@contextmanager
def serving(port=0):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.get(unquote(self.path), 404)
            self.send_response(page if isinstance(page, int) else 200)
            self.end_headers()
            self.wfile.write(b"" if isinstance(page, int) else page.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        server.url, server.pages = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
