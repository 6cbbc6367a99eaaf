"""Boots Debian's user-mode-linux on this machine's files: a real kernel that has netem."""

import os
import shlex
import subprocess
from pathlib import Path

from tests.support.cli import REPOSITORY
from tests.support.needs import need_program

MODULES = ("veth", "sch_netem", "sch_prio", "cls_u32", "sch_tbf")


def run_in_guest(command, scratch):
    """Gives the command's exit code and output."""
    for program in ("linux.uml", "insmod", "ip", "tc"):
        need_program(program)
    modules = [next(Path("/usr/lib/uml/modules").rglob(f"{name}.ko")) for name in MODULES]
    init, log, code = (scratch / name for name in ("init", "log", "code"))
    init.write_text(
        f"""#!/bin/sh
        export PATH={shlex.quote(os.environ["PATH"])} HOME=/tmp
        mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t tmpfs none /dev/shm 2>/dev/null
        for module in {shlex.join(map(str, modules))}; do insmod "$module"; done
        ip link set lo up
        cd {shlex.quote(str(REPOSITORY))}
        {shlex.join(map(str, command))} </dev/null >{shlex.quote(str(log))} 2>&1
        echo $? >{shlex.quote(str(code))}
        sync; echo o >/proc/sysrq-trigger; sleep 60
        """
    )
    init.chmod(0o755)
    kernel = ["linux.uml", "mem=2G", "rootfstype=hostfs", "rw", f"init={init}", f"uml_dir={scratch}", "con=null"]
    # It wakes a process of its own at every system call, which takes three times as long across two cores.
    kernel = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *kernel]
    # Its own session, since it signals its whole process group as it halts.
    boot = subprocess.run(kernel, stdin=subprocess.DEVNULL, capture_output=True, timeout=500, start_new_session=True)
    assert code.exists(), boot.stdout + boot.stderr
    return int(code.read_text()), log.read_text()
