"""The local backend under a real systemd and kernel."""

import time
from dataclasses import replace

import pytest

from scheduling.backends.protocol import RunState, Severity
from tests.backends import test_contract as contract
from tests.backends.systemd_stand_in import AT_OWN_LIMIT
from tests.vm.server.hardware import OPEN_GPUS

pytestmark = pytest.mark.vm

# The machine is slow, so these cost it less than the contract's do.
STAY = "sleep 3000"
AWAIT_NOTICE = 'until [ -e "$GPUPORTAL_NOTICE_FILE" ]; do sleep 2; done'
WORK = f"{STAY} & wait"
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"
OWN_CGROUP = "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)"
SAVE = 'echo saving; echo 7 >"$GPUPORTAL_CHECKPOINT_DIR/step"'


def on(cluster, *indices, **changes):
    [node] = cluster.backend.observe([]).nodes
    [rank] = cluster.ranks(gpus=len(indices))
    return [replace(rank, gpu_uuids=[node.gpus[index].uuid for index in indices], **changes)]


def scope_of(cluster, key="run-1"):
    return f"gpuportal-run-{cluster.ref(key).key}.scope"


def test_the_check_says_that_jobs_are_confined(gpus):
    finding = gpus.backend.check(governed=True)[-1]

    assert (finding.severity, finding.text.split(" to ")[0]) == (Severity.OK, "Each job is confined")


def test_a_job_opens_only_its_own_gpus_by_their_minors_and_counts_them_from_0(gpus):
    show = f"{OPEN_GPUS}; echo $CUDA_VISIBLE_DEVICES"

    assert gpus.output_of(show, "first", ranks=on(gpus, 0)) == "2 \n0\n"
    assert gpus.output_of(show, "rest", ranks=on(gpus, 1, 2)) == "0 1 \n0,1\n"


def test_other_devices_open_even_if_their_driver_comes_later_and_a_reload_opens_no_gpu(server, gpus):
    others = "for name in nvidiactl nvidia-uvm fuse ptmx; do (: </dev/$name) && echo $name; done"
    gpus.start_until_ready(f"echo ready; {AWAIT_NOTICE}; {OPEN_GPUS}; {others}; script -qc tty /dev/null")
    server.machine.run("modprobe cpuid && systemctl daemon-reload")
    gpus.stop(signal="")

    assert gpus.wait_for_end().exit_code == 0
    assert gpus.log().startswith("ready\n2 \nnvidiactl\nnvidia-uvm\nfuse\nptmx\n/dev/pts/")


def test_a_job_that_names_no_memory_has_its_gpus_proportion_of_what_the_system_leaves(server, gpus):
    [node] = gpus.backend.observe([]).nodes
    limits = gpus.output_of(f"cd {OWN_CGROUP}; {HOG} status=none; cat memory.max ../../memory.max")

    own, of_all = (int(limit) // 2**20 for limit in limits.split())
    assert (own, of_all) == (node.memory_mb // 3, node.memory_mb)
    assert int(server.machine.run("free --mebi").split()[7]) - of_all > 2048


def test_a_job_that_runs_out_of_memory_ends_whole_says_so_and_harms_no_other(server, gpus):
    neighbour = {"job_key": "other", "unix_account": "grace", "ranks": on(gpus, 1)}
    gpus.start_until_ready(f"echo ready; {AWAIT_NOTICE}; echo unharmed", "other", **neighbour)

    report = gpus.run(f"{HOG}; echo went on", ranks=on(gpus, 0, memory_mb=64), asked_for_memory=True)

    assert (report.state, report.exit_code, gpus.log()) == (RunState.EXITED, 137, "")
    assert "out of memory (RAM, not the GPU's) at its limit of 0.06 GiB" in report.error
    gpus.stop("other", signal="")
    assert (gpus.wait_for_end("other").exit_code, gpus.log("other")) == (0, "ready\nunharmed\n")
    gpus.wait_for(lambda: not server.machine.run("systemctl list-units --all --no-legend 'gpuportal-run-*'"))


def test_the_kernel_counts_a_kill_as_the_stand_in_does(server):
    events = server.machine.run(
        "systemd-run --quiet --scope --property=Delegate=yes sh -c '"
        f"cd {OWN_CGROUP}; mkdir me rank; echo $$ >me/cgroup.procs; echo +memory >cgroup.subtree_control; "
        "echo 64M >rank/memory.max; echo 1 >rank/memory.oom.group; "
        f"(echo 0 >rank/cgroup.procs; exec {HOG}); cat rank/memory.events'"
    )

    def happened(text):
        return {name: number != "0" for name, number in map(str.split, text.splitlines())}

    assert happened(events) == happened(AT_OWN_LIMIT)


def test_a_job_that_is_killed_for_the_machines_lack_of_memory_is_lost(server, gpus):
    gpus.start_until_ready(f"echo ready; {AWAIT_NOTICE}; {HOG}")
    server.machine.run("systemctl set-property --runtime gpuportal.slice MemoryMax=100M")
    gpus.stop(signal="")

    report = gpus.wait_for_end()
    server.machine.run("systemctl set-property --runtime gpuportal.slice MemoryMax=infinity")
    assert (report.state, report.error.split(",")[0]) == (RunState.LOST, "The machine ran out of memory")


def test_each_rank_of_a_gang_has_its_own_memory_and_a_virtual_one_no_gpu(cluster):
    first, second = cluster.ranks(nodes=2)
    command = f"{OPEN_GPUS}; {HOG} status=none; echo fitted; {STAY}"
    ranks = [first, replace(second, memory_mb=64)]

    report = cluster.run(command, ranks=ranks, asked_for_memory=True)

    assert (report.exit_code, report.failed_node, cluster.log(rank=1)) == (137, "virtual-2", "\n")


def test_busy_jobs_share_the_cpu_by_their_cpus_and_not_by_their_processes(server, gpus):
    spin = "while [ -e /tmp/spin ]; do :; done"
    # They spin only while they are measured, since all else is slow meanwhile.
    wait = "echo ready; until [ -e /tmp/spin ]; do sleep 1; done"
    gpus.start_until_ready(f"{wait}; {spin}", "large", ranks=on(gpus, 0, cpus=4))
    gpus.start_until_ready(f"{wait}; {spin} & {spin} & {spin}", "small", ranks=on(gpus, 1, cpus=1))
    files = " ".join(f"{scope_of(gpus, key)}/cpu.stat" for key in ("large", "small"))
    read = f"awk '/usage_usec/ {{print $2}}' {files}"
    measure = f"touch /tmp/spin; sleep 5; {read}; sleep 20; {read}; rm /tmp/spin"

    used = server.machine.run(f"cd /sys/fs/cgroup/gpuportal.slice; {measure}").split()

    large, small = (int(used[2 + job]) - int(used[job]) for job in (0, 1))
    assert 3 < large / small < 5


def test_a_daemon_that_only_the_cgroup_knows_is_the_runs_and_dies_with_it(server, gpus):
    """It has no parent, no session and no variables, and is born after the supervisor's last look."""
    daemon = f"(env -i setsid {STAY} & echo $! >/tmp/daemon)"
    gpus.start_until_ready(f"echo ready; until [ -e /tmp/go ]; do sleep 0.5; done; {daemon}")
    scope = f"/sys/fs/cgroup/gpuportal.slice/{scope_of(gpus)}"
    kill = f"kill -KILL $(cat {scope}/supervisor/cgroup.procs); touch /tmp/go"
    pid = int(server.machine.run(f"{kill}; until [ -s /tmp/daemon ]; do sleep 0.5; done; cat /tmp/daemon"))

    assert gpus.wait_for_end().state == RunState.LOST
    assert server.machine.attempt(f"grep sleep /proc/{pid}/cmdline").returncode != 0


def test_a_runs_daemon_on_a_gpu_is_no_outside_work(server, gpus):
    gpus.start_until_ready(f"(env -i setsid {STAY} & echo $!); echo ready; {STAY}")
    server.inside().compute_on_first_gpu(*gpus.logged_pids())
    assert gpus.backend.observe([gpus.ref()]).outside == []

    server.inside().compute_on_first_gpu(1)
    assert [work.name for work in gpus.backend.observe([gpus.ref()]).outside] == ["pid 1"]
    server.inside().compute_on_first_gpu(0)


def test_a_reboot_gives_notice_and_loses_every_run_that_is_not_done(server, gpus):
    shared = server.cluster(isolated=False, virtual_nodes=1, virtual_gpus=1)
    saves = f"trap 'sleep 2; {SAVE}; exit 0' TERM USR1; echo ready; {WORK}"
    finishes = f"trap 'touch $GPUPORTAL_DONE_FILE; exit 0' TERM; echo ready; {WORK}"
    gpus.start_until_ready(saves.replace("TERM ", ""), "saves", job_key="saves", notice_signal="SIGUSR1")
    gpus.start_until_ready(f"echo ready; {STAY}", "dies", job_key="dies")
    gpus.start_until_ready(finishes, "finishes", job_key="finishes")
    shared.start_until_ready(saves)

    server.machine.reboot()
    server.start_backend()

    reports = [gpus.report("saves"), shared.report(), gpus.report("dies"), gpus.report("finishes")]
    assert [(report.state, report.exit_code, report.saved, report.noticed) for report in reports] == [
        (RunState.LOST, None, True, False),
        (RunState.LOST, None, True, False),
        (RunState.LOST, None, False, False),
        (RunState.EXITED, 0, False, False),
    ]
    assert gpus.log("saves").endswith("saving\n")
    assert gpus.output_of('cat "$GPUPORTAL_CHECKPOINT_DIR/step"', "next", job_key="saves") == "7\n"


def test_after_a_hard_reset_a_run_ended_when_it_was_last_alive(server, gpus):
    gpus.start_until_ready(f"echo ready; {STAY}")
    # The disk's journal is written every 5 s, and nothing else forces the heartbeat out.
    stopped_at = float(server.machine.run("sleep 40; date +%s"))
    server.machine.freeze()
    time.sleep(20)
    server.machine.reset()
    server.start_backend()

    report = gpus.report()
    assert (report.state, report.error) == (RunState.LOST, "The machine restarted.")
    assert -35 < report.ended_at.timestamp() - stopped_at < 10


# What of the contract a scope could break.
test_streams = contract.test_exit_code_and_both_streams_are_kept
test_notice = contract.test_a_job_that_saves_and_exits_0_was_noticed_but_is_not_done
test_kill = contract.test_a_job_that_ignores_its_notice_is_killed_when_its_grace_ends
test_failed_start = contract.test_a_missing_working_directory_is_a_failed_start
