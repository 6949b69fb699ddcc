"""Which files are code, and not data, documents or what a job has written. It goes by names alone."""

import re
from pathlib import PurePosixPath

PROGRAMS = {
    *(".py", ".pyx", ".pxd", ".sh", ".bash", ".sbatch", ".slurm", ".r", ".jl", ".lua", ".m", ".pl"),
    *(".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".rs", ".go", ".java", ".scala", ".js", ".ts"),
}
SETTINGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet", ".jinja", ".j2"}
NEVER_CODE = {
    *(".log", ".out", ".err", ".csv", ".tsv", ".jsonl", ".parquet", ".db", ".sqlite", ".zip", ".gz", ".tar"),
    *(".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".npy", ".npz", ".pkl", ".h5", ".onnx", ".pyc"),
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".mp4", ".wav", ".pdf", ".html", ".rst", ".tex"),
    *(".gitkeep", ".keep", ".gitignore"),
    ".ipynb",  # an open one is saved every few minutes
}
# These two are of folders, and of files less their suffix.
OUTPUT_NAMES = {
    *("out", "output", "outputs", "result", "results", "runs", "log", "logs", "checkpoints", "predictions"),
    *("wandb", "mlruns", "lightning_logs", "multirun"),
}
# Other Markdown may well be a prompt.
DOCUMENT_NAMES = {"readme", "changelog", "contributing", "notes", "todo", "doc", "docs"}
_CREDENTIALS = re.compile(
    r"^\.env|\.(env|pem|key|p12|pfx|netrc|pgpass|pypirc)$|^id_(rsa|ecdsa|ed25519)"
    r"|(^|[._-])(secrets?|credentials?|passwords?|api_?keys?)([._-]|$)"
)


def is_code(path: str, *, is_tracked: bool) -> bool:
    """`path` is from the top of the project. Git's tracking a file speaks for its being code."""
    *folders, name = path.lower().split("/")
    stem, suffix = PurePosixPath(name).stem, PurePosixPath(name).suffix or name
    if suffix in NEVER_CODE or holds_credentials(path):
        return False
    is_among_outputs = any(map(is_for_outputs, folders))
    if suffix in PROGRAMS:
        return is_tracked or not is_among_outputs
    if any(folder.startswith("conf") for folder in folders) and (is_tracked or not is_among_outputs):
        return is_tracked or suffix in (*SETTINGS, ".json")
    if (
        is_among_outputs
        or stem in (*OUTPUT_NAMES, "metrics")
        or not DOCUMENT_NAMES.isdisjoint([*folders, stem])
    ):
        return False
    return is_tracked or suffix in SETTINGS or (suffix == ".json" and "conf" in stem)


def is_for_outputs(folder_name: str) -> bool:
    return folder_name in OUTPUT_NAMES or bool(re.fullmatch(r"checkpoint-\d+", folder_name))


def holds_credentials(path: str) -> bool:
    """Such a file never leaves the submitter's machine. A program is not taken for one."""
    name = PurePosixPath(path.lower())
    return name.suffix not in PROGRAMS and bool(_CREDENTIALS.search(name.name))
