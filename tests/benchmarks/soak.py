"""SIGKILL at seeded random moments: python -m tests.benchmarks.soak [KILLS]"""

import random
import subprocess
import sys
import tempfile
import time

from tests.support.cli import Harness
from tests.support.killing import FLAGS, VICTIMS, kill_and_resume


def host_network():
    return subprocess.check_output("lsns --type net --noheadings --output NS; tc qdisc; ip -brief link", shell=True)


if __name__ == "__main__":
    generator, before = random.Random(0), host_network()
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        assert Harness(folder)("compare", *FLAGS).returncode == 0
        whole_run_s = time.monotonic() - began
    for kill in range(1, 1 + (int(sys.argv[1]) if sys.argv[1:] else 50)):
        victim, after_s = generator.choice(VICTIMS), generator.uniform(0, whole_run_s)
        with tempfile.TemporaryDirectory() as folder:
            saved = kill_and_resume(Harness(folder), victim, after_s)
        assert host_network() == before
        print(f"{kill}: killed {victim} at {after_s:.2f} s; samples saved: {saved}", flush=True)
    print("No finished cell was lost, and no process, namespace or qdisc was left.")
