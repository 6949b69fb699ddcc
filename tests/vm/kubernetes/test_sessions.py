"""Sessions from the real command, through a real kubelet's exec and port-forward."""

import httpx2
import pytest

from tests.cli.terminal import Terminal
from tests.kubernetes.control_plane import TOOLS
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.sessions.story import lose_a_shell_and_come_back, newest_job
from tests.vm.kubernetes.conftest import template
from tests.vm.kubernetes.nodes import IMAGE
from tests.waiting import wait_for

pytestmark = pytest.mark.vm

# The image is BusyBox alone, so its web server plays Jupyter.
JUPYTER = """
port=$(grep -o '"port": [0-9]*' "$JUPYTER_RUNTIME_DIR/jupyter_server_config.json" | cut -d' ' -f2)
printf '"%s": "%s",\\n' pid $$ port $port token $JUPYTER_TOKEN url - >"$JUPYTER_RUNTIME_DIR/jpserver-1.json"
echo "hello from $(hostname)" >index.html
exec httpd -f -p 127.0.0.1:$port
"""


def test_a_shell_and_a_tunnel_work_with_the_sessions_own_credentials(real, tmp_path):
    with PortalProcess() as portal:
        live = LiveLab(portal, "kubernetes", real.options | {"pod_template": template()})
        terminal = Terminal(live, tmp_path, PATH=f"{TOOLS}:/usr/bin:/bin", HOME=str(tmp_path))

        process = terminal.start("shell", "--jupyter", "--image", IMAGE, "--", JUPYTER)
        try:
            tunnel, link = process.stdout.readline(), process.stdout.readline().strip()
            assert "kubectl port-forward" in tunnel, tunnel + process.communicate(timeout=60)[1]
            assert httpx2.get(link, trust_env=False, timeout=60).text == "hello from rank-0\n"
            assert link.partition("token=")[2] not in str(real.pods())
            live.post("alice", f"jobs/{newest_job(live)}/cancel/")
            assert process.wait(300) != 0
        finally:
            process.kill()

        flags = ["--image", IMAGE, "--directory", "/shared"]
        job_id = lose_a_shell_and_come_back(live, terminal, *flags, folder="/shared", patience_s=300)
        # The shell that lost its connection lives on.
        assert live.state(job_id) == "running"
        terminal.run("cancel", job_id)
        wait_for(lambda: live.state(job_id) == "cancelled", 300, every_s=1)
