"""A folder that stands in for a machine with systemd. tests/vm/server sees the real one do the same.

Its cgroups are plain folders, which limit nothing. A GPU that a scope may not open is taken out of its /dev.
"""

import os
import stat
from pathlib import Path

from scheduling.backends.local.confinement import Systemd

# A rank's memory.events on Linux 6.1, after the kernel has killed it.
AT_OWN_LIMIT = "low 0\nhigh 0\nmax 37\noom 1\noom_kill 2\noom_group_kill 1\n"
FOR_THE_MACHINE = "low 0\nhigh 0\nmax 0\noom 0\noom_kill 3\noom_group_kill 1\n"

BUSCTL = """#!/bin/sh
root={root}
echo "$@" >>"$root/calls"
[ "$6" = StartTransientUnit ] || exit 0
[ ! -e "$root/refusal" ] || {{ cat "$root/refusal" >&2; exit 1; }}
for gpu in "$root"/dev/nvidia[0-9]*; do
    [ -e "$root/no-filter" ] || echo "$@" | grep -q "$gpu " || rm "$gpu"
done
mkdir -p "$root/sys/fs/cgroup/gpuportal.slice/$8"
echo $PPID >"$root/sys/fs/cgroup/gpuportal.slice/$8/cgroup.procs"
"""


def stand_in(root: Path, minors):
    files = {
        "run/systemd/system/unit": "",
        "run/dbus/system_bus_socket": "",
        "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory hugetlb pids rdma misc\n",
        "usr/bin/busctl": BUSCTL.format(root=root),
        "dev/nvidiactl": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "usr/bin/busctl").chmod(0o755)
    for minor in minors:
        # They are never opened.
        os.mknod(root / f"dev/nvidia{minor}", stat.S_IFCHR, os.makedev(195, minor))
    return Systemd(root)
