#!/usr/bin/python3
"""Does what session.sh relies on Jupyter to do: reads its settings, finds a port, and describes itself."""

import json
import os
import runpy
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

folder = Path(os.environ["JUPYTER_CONFIG_PATH"].split(":")[0])
config = json.loads((folder / "jupyter_server_config.json").read_text())
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
token, app = flags.get("--IdentityProvider.token", config["IdentityProvider"]["token"]), config["ServerApp"]


class ServerApp:
    def server_info(self):
        return {"token": token}


sys.modules["jupyter_server.serverapp"] = sys.modules[__name__]
if not os.environ.get("JUPYTER_NO_CONFIG"):
    runpy.run_path(str(folder / "jupyter_config.py"))
ServerApp().server_info()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.endswith(f"?token={token}") else 403)
        self.end_headers()

    def do_POST(self):
        self.do_GET()
        if self.path == f"/api/shutdown?token={token}":
            os._exit(0)


for port in range(app["port"], app["port"] + app["port_retries"]):
    with suppress(OSError), HTTPServer((app["ip"], port), Handler) as server:
        url = f"http://{app['ip']}:{port}/"
        about = json.dumps({"pid": os.getpid(), "port": port, "token": token, "url": url}, indent=2)
        Path(os.environ["JUPYTER_RUNTIME_DIR"], f"jpserver-{os.getpid()}.json").write_text(about)
        print(f"{url}?token={token}", flush=True)
        server.serve_forever()
