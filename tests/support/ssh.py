"""A laptop and two hosts with real OpenSSH servers, each in a network namespace of its own.

    laptop ──1── gpu
       └────2── cpu ──3── gpu

Link N is 10.77.N.0/24. The hosts have their own homes, and cannot see the laptop's `private` folder.
"""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cli import REPOSITORY, wait_until
from tests.support.needs import need_program, need_root

ADDRESSES = {"gpu": "10.77.1.2", "cpu": "10.77.2.2"}
# The laptop has no route to it.
GPU_BEHIND_CPU = "10.77.3.2"
OTHER_CPU = "Another CPU"
SETTINGS = """\
Host *
    User bench
Include hosts.d/*
"""
HOSTS = f"""\
Host gpu
    HostName {ADDRESSES["gpu"]}
Host cpu
    HostName {ADDRESSES["cpu"]}
Host behind
    HostName {GPU_BEHIND_CPU}
    ProxyJump cpu
"""


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return public_key(path)


def public_key(path):
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Lab:
    def __init__(self, folder, stack):
        self.folder, self.private, self._stack = folder, folder / "private", stack
        self.private.mkdir()
        self.user_key = make_key(folder / "user_key")
        self.host_keys = {}
        self._pids = {"laptop": self._start("sleep", "infinity")}
        for name in ADDRESSES:
            self._pids[name] = self._start_host(name)
        for number, ends in enumerate((("laptop", "gpu"), ("laptop", "cpu"), ("cpu", "gpu")), 1):
            link = f"link{number}"
            self.ip(ends[0], f"link add {link} type veth peer name {link} netns {self._pids[ends[1]]}")
            for last, end in enumerate(ends, 1):
                self.ip(end, f"address add 10.77.{number}.{last}/24 dev {link}\nlink set {link} up\nlink set lo up")
        self.ip("cpu", f"route add {ADDRESSES['gpu']} via {GPU_BEHIND_CPU}")

    def home(self, host):
        return self.folder / host / "home"

    def on(self, host, *command, **options):
        entering = ["nsenter", f"--net=/proc/{self._pids[host]}/ns/net"]
        return subprocess.run([*entering, *command], check=True, text=True, capture_output=True, **options).stdout

    def ip(self, host, commands):
        self.on(host, "ip", "-batch", "-", input=commands)

    @contextmanager
    def silenced(self, host):
        """Its packets to the laptop vanish, so neither side gets a reset or an error."""
        number = ADDRESSES[host].split(".")[2]
        wrong = {"laptop": f"10.77.{number}.2", host: f"10.77.{number}.1"}
        for end, other in wrong.items():
            self.ip(end, f"neighbour replace {other} lladdr 02:00:00:00:00:01 dev link{number} nud permanent")
        try:
            yield
        finally:
            for end, other in wrong.items():
                self.ip(end, f"neighbour del {other} dev link{number}")

    @contextmanager
    def entered(self, host):
        """For this thread, and the threads and processes that it starts."""
        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self._pids[host]}/ns/net").open() as other:
            os.setns(other.fileno())
            try:
                yield
            finally:
                os.setns(own.fileno())

    def reset(self, home, inherited):
        """Fills the laptop's `home`. Logins on the hosts are noisy, and export `inherited`."""
        (home / ".ssh/hosts.d").mkdir(parents=True)
        (home / ".ssh/config").write_text(SETTINGS)
        (home / ".ssh/hosts.d/lab").write_text(HOSTS)
        shutil.copy(self.folder / "user_key", home / ".ssh/id_ed25519")
        names = {"gpu": f"{ADDRESSES['gpu']},{GPU_BEHIND_CPU}", "cpu": ADDRESSES["cpu"]}
        (home / ".ssh/known_hosts").write_text("".join(f"{names[host]} {self.host_keys[host]}\n" for host in names))
        exports = shlex.join(f"{name}={value}" for name, value in {"PYTHONPATH": REPOSITORY, **inherited}.items())
        for host in ADDRESSES:
            shutil.rmtree(self.home(host), ignore_errors=True)
            (self.home(host) / ".ssh").mkdir(parents=True)
            (self.home(host) / ".ssh/authorized_keys").write_text(f"{self.user_key}\n")
            (self.home(host) / ".bashrc").write_text(f"export {exports}\nprintf 'Welcome\\n\\0\\377 no newline'\n")

    def _start_host(self, name):
        own = self.folder / name
        own.mkdir()
        # The user knows only the key that paramiko would not choose by itself.
        make_key(own / "unrecorded_key")
        self.host_keys[name] = make_key(own / "host_key", "ecdsa")
        (own / "passwd").write_text(
            f"bench:*:0:0::{self.home(name)}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        )
        cpuinfo = Path("/proc/cpuinfo").read_text()
        (own / "cpuinfo").write_text(re.sub(r"(?m)^model name.*", f"model name\t: {OTHER_CPU}", cpuinfo))
        (own / "sshd_config").write_text(
            f"HostKey {own}/unrecorded_key\nHostKey {own}/host_key\nPort 22\nPort 2222\nListenAddress 0.0.0.0\n"
            "PermitRootLogin yes\nStrictModes no\nUsePAM no\nPidFile none\n"
        )
        script = [
            "set -e",
            "mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd",
            f"mount --bind {own}/passwd /etc/passwd",
            f"mount -t tmpfs none {self.private}",
            f"mount --bind {own}/cpuinfo /proc/cpuinfo" * (name == "cpu"),
            f"exec {shutil.which('sshd')} -D -E {own}/log -f {own}/sshd_config",
        ]
        pid = self._start("sh", "-c", "\n".join(script))
        wait_until(lambda: (own / "log").exists() and (own / "log").read_text().count("listening") == 2, 30)
        return pid

    def _start(self, *command):
        process = subprocess.Popen(["unshare", "--net", "--mount", "setpriv", "--pdeathsig", "KILL", *command])
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        wait_until(lambda: os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net"), 30)  # noqa: PTH115
        return process.pid


@contextmanager
def open_lab(folder):
    need_root()
    for program in ("sshd", "ssh", "ssh-keygen", "ssh-agent", "unshare", "nsenter", "setpriv", "ip", "ss"):
        need_program(program)
    with ExitStack() as stack:
        yield Lab(folder, stack)
