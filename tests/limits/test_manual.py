from pathlib import Path

from gpuportal import limits

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
# Where each limit stands in the page: the start of its row, and the words after its number.
PLACES = {
    "REQUESTS_A_SECOND": ("", "requests a second"),
    "BURST_S": ("", "seconds"),
    "FORM_BYTES": ("A form", ""),
    "FORM_FIELDS": ("A form", "fields"),
    "CALL_BYTES": ("A call", ""),
    "JSON_VALUES": ("A call", "keys"),
    "LIST_ITEMS": ("A list", "items"),
    "TREE_DEPTH": ("The tree", "levels"),
    "TEXT_CHARACTERS": ("A purpose", "characters"),
    "QUEUED_JOBS": ("One person's", "jobs"),
    "COMMAND_CHARACTERS": ("A command", "characters"),
    "ENVIRONMENT_BYTES": ("An environment", ""),
    "VARIABLES": ("An environment", "variables"),
    "NODE_NAMES": ("A job's labels", "names"),
    "SWEEP_JOBS": ("A sweep", "jobs"),
    "SWEEP_BYTES": ("A sweep", "of commands"),
    "LOG_BYTES": ("On the local backend", ""),
    "KUBERNETES_LOG_BYTES": ("On Kubernetes", ""),
    "SHEET_BYTES": ("[A rollover sheet]", ""),
    "SHEET_ROWS": ("[A rollover sheet]", "rows"),
    "SACCT_BYTES": ("[`sacct`", ""),
    "SACCT_ROWS": ("[`sacct`", "rows"),
    "CELL_CHARACTERS": ("A name or number", "characters"),
}


def test_the_manual_states_every_limit():
    assert PLACES.keys() == {name for name in vars(limits) if name.isupper()} - {"KIB", "MIB"}
    for name, (start, unit) in PLACES.items():
        value = getattr(limits, name)
        number = limits.format_bytes(value) if name.endswith("_BYTES") else f"{value:,}"
        rows = [line for line in PAGE.splitlines() if line.startswith(f"| {start}")]
        assert any(f" {number} {unit}".rstrip() in row for row in rows), name
