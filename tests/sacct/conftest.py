from datetime import UTC

import pytest

from scheduling.sacct.reading import read_history


@pytest.fixture
def file(tmp_path):
    def with_content(content):
        content = content if isinstance(content, bytes) else content.encode(errors="surrogateescape")
        (path := tmp_path / "sacct.txt").write_bytes(content)
        return path

    return with_content


@pytest.fixture
def history(file):
    return lambda content, **options: read_history(file(content), **{"zone": UTC} | options)


@pytest.fixture
def read(history):
    return lambda content, **options: list(history(content, **options).runs)
