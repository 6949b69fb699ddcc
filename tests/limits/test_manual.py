import re

from gpuportal import limits
from gpuportal.manual import pages


def test_the_manual_states_every_limit():
    stated = re.findall(r"\{\{ limits\.(\w+) \}\}", (pages.DOCS_DIR / "reference/limits.md").read_text())
    assert set(stated) == {name for name in vars(limits) if name.isupper()} - {"KIB", "MIB"}
    assert "3 MiB and 10,000 fields" in pages.rendered("reference/limits.md").html
