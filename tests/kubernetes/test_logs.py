"""What is kept of a run once its Pods are gone."""

import shutil

import pytest

from scheduling.backends.protocol import BackendError, LogChunk

pytestmark = pytest.mark.kubernetes


def test_cleaning_up_leaves_only_the_logs_and_the_run_never_starts_again(kubernetes, sandbox):
    launch = kubernetes.launch("echo rank $GPUPORTAL_NODE_RANK", ranks=kubernetes.ranks(nodes=2))
    kubernetes.backend.start(launch)
    kubernetes.wait_for_end()

    kubernetes.backend.clean_up(launch.run)
    kubernetes.backend.clean_up(launch.run)
    kubernetes.backend.start(launch)

    assert sandbox.pods() == sandbox.names_of("services") == []
    assert [kubernetes.log(rank=rank) for rank in (0, 1)] == ["rank 0\n", "rank 1\n"]


def test_a_pod_is_kept_while_its_log_cannot_be_fetched(kubernetes, sandbox):
    kubernetes.run("echo kept")
    sandbox.kubelet.serves_logs = False
    with pytest.raises(BackendError, match="cannot be fetched"):
        kubernetes.backend.clean_up(kubernetes.ref())

    sandbox.kubelet.serves_logs = True
    kubernetes.backend.clean_up(kubernetes.ref())

    assert (sandbox.pods(), kubernetes.log()) == ([], "kept\n")


def test_a_long_log_keeps_its_end_at_the_same_offsets(kubernetes, monkeypatch):
    def read(**place):
        return kubernetes.backend.read_log(kubernetes.ref(), **place)

    monkeypatch.setattr("scheduling.backends.kubernetes.logs.KUBERNETES_LOG_BYTES", 8)
    kubernetes.run("printf 0123456789abcdef")
    places = [{"start": 10, "limit": 3}, {"limit": 4}, {"start": 16}, {"start": 99, "limit": 2}]
    expected = [
        LogChunk("abc", 10, 13),
        LogChunk("cdef", 12, 16),
        LogChunk("", 16, 16),
        LogChunk("ef", 14, 16),
    ]
    assert [read(**place) for place in places] == expected

    kubernetes.backend.clean_up(kubernetes.ref())

    assert [read(**place) for place in places] == expected
    assert read(start=0) == LogChunk("89abcdef", 8, 16)


def test_saved_logs_are_for_the_owner_of_the_data_folder_alone(kubernetes, tmp_path):
    shutil.chown(tmp_path, "bin")
    kubernetes.run("echo private")
    kubernetes.backend.clean_up(kubernetes.ref())

    folder = kubernetes.backend.state_dir
    assert (folder.owner(), folder.stat().st_mode & 0o777) == ("bin", 0o700)
    assert {path.stat().st_mode & 0o777 for path in folder.rglob("*")} == {0o755, 0o644}
