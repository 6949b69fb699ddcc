"""Promises about the repository itself."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def test_importing_the_package_loads_nothing():
    code = (
        "import sys, gpuportal; print([name for name in sys.modules if name.startswith(('django', "
        "'celery'))])"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout
        == "[]\n"
    )


def test_pinned_requirements_name_no_host():
    for path in (ROOT / "requirements.txt", ROOT / ".ci" / "requirements.txt"):
        assert "://" not in path.read_text()


def test_no_page_loads_anything_from_elsewhere():
    files = [
        path for folder in ("templates", "static") for path in (ROOT / folder).rglob("*") if path.is_file()
    ]
    remote = re.compile(r"""(src=|<link[^>]*href=|url\(|@import )["']?(https?:)?//""")
    assert files
    assert [path for path in files if remote.search(path.read_text())] == []
