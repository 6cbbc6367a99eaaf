"""Getting as far as an agent, or a message that says how to."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.errors import UsageError
from harness.plan.options import Options
from tests.support.agents import hosts_from
from tests.support.cli import REPOSITORY, wait_until
from tests.support.ssh import ADDRESSES, OTHER_CPU, make_key

GPU = ADDRESSES["gpu"]


def cpu_of(host):
    with hosts_from(Options(client_host=f"ssh://{host}")) as placement:
        return placement.capabilities.machine.cpu


def refusal(host="gpu"):
    with pytest.raises(UsageError) as caught:
        cpu_of(host)
    return str(caught.value)


def configure(text):
    Path(".ssh/hosts.d/0-first").write_text(text)


def know(*lines):
    Path(".ssh/known_hosts").write_text("\n".join([*lines, ""]))


def test_a_host_behind_a_jump_host_is_reached_with_a_key_that_only_the_agent_holds(lab, monkeypatch):
    Path(".ssh/id_ed25519").unlink()
    key = make_key(".ssh/id_ecdsa", "ecdsa")
    for host in ADDRESSES:
        (lab.home(host) / ".ssh/authorized_keys").write_text(key)
    socket = lab.folder / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(socket.exists)
            subprocess.run(["ssh-add", "-q", ".ssh/id_ecdsa"], env={"SSH_AUTH_SOCK": socket}, check=True)
            subprocess.run(["ssh-keygen", "-q", "-p", "-N", "a passphrase", "-f", ".ssh/id_ecdsa"], check=True)
            assert re.search(r"^cpu did not let bench in .* `ssh-add \S+/\.ssh/id_ecdsa`", refusal("behind"))

            # The jump host finds the agent in the environment, and the other in its settings.
            monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
            configure("Host behind\n IdentityAgent none")
            assert refusal("behind").startswith("behind did not let bench in")
            configure(f"Host behind\n IdentityAgent {socket}\n IdentitiesOnly yes")
            assert cpu_of("behind") != OTHER_CPU
        finally:
            agent.terminate()


def test_a_proxy_command_a_port_and_known_hosts_as_openssh_writes_it(lab):
    relay = shlex.join(["ssh", "-F", str(Path(".ssh/config").resolve()), "-i", str(lab.folder / "user_key")])
    known = Path(".ssh/known_hosts").resolve()
    configure(f"Match originalhost cpu\n ProxyCommand {relay} -o UserKnownHostsFile={known} -W 10.77.3.1:%p gpu")
    know(f"10.77.*.2 {lab.host_keys['gpu']}", f"[{ADDRESSES['cpu']}]:2222 {lab.host_keys['cpu']}")
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    with known.open("a") as file:
        file.write(f"@cert-authority *.example.org {lab.user_key}\n@revoked * {lab.user_key}\nnot a key\n")
    with lab.silenced("cpu"):
        assert cpu_of("bench@cpu:2222") == OTHER_CPU


def test_an_unknown_host_key_is_refused_whatever_the_settings_say(lab):
    configure("StrictHostKeyChecking no")
    know()
    fingerprint = subprocess.check_output(["ssh-keygen", "-lf", lab.folder / "gpu/unrecorded_key"], text=True).split()[
        1
    ]
    assert f"is unknown; if ssh-ed25519 {fingerprint} is right, record it with `ssh gpu true`" in refusal()
    assert refusal("behind").startswith("the host key of cpu is unknown")
    assert Path(".ssh/known_hosts").read_text() == ""


def test_a_changed_host_key_is_refused_with_the_command_that_forgets_it(lab):
    know(f"{GPU} {lab.host_keys['cpu']}")
    message = refusal()
    assert "has changed" in message
    subprocess.run(re.search("`(.*?)`", message)[1], shell=True, check=True, capture_output=True)
    assert "is unknown" in refusal()


def test_a_revoked_key_or_an_authority_alone_is_not_trusted(lab):
    know(f"{GPU} {lab.host_keys['gpu']}", f"@revoked * {lab.host_keys['gpu']}")
    assert "is revoked" in refusal()
    know(f"@cert-authority * {lab.host_keys['gpu']}")
    assert "does not check host certificates" in refusal()


@pytest.mark.parametrize(
    ("settings", "host", "expected"),
    [
        ("", "nobody@gpu", "did not let nobody in with any of 1 key(s); the harness sends no password"),
        ("", "gpu:23", f"cannot reach gpu:23 at {GPU}, port 23"),
        ("Host gpu\n ProxyCommand true", "gpu", "cannot reach gpu"),
        ("Host cpu\n ProxyJump behind", "behind", "leads in a circle"),
        ("Hots gpu", "gpu", "0-first: line 1: Bad configuration option: hots"),
    ],
)
def test_a_login_that_fails_says_why(lab, settings, host, expected):
    configure(settings)
    assert expected in refusal(host)


def test_a_missing_harness_gives_the_command_that_installs_it(lab, harness):
    harness.write("harness.toml", '[ssh.gpu]\npython = "/nowhere/python"')
    result = harness("compare", "--client-host", "ssh://gpu")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert re.search(
        r"found no harness for /nowhere/python .* \| ssh gpu .*python3 -m venv .* pip install", result.stderr
    )
    assert not (harness.folder / "runs").exists()


def test_another_version_is_refused_and_the_right_one_is_found_off_the_path(lab, monkeypatch):
    """The host has two environments, neither on its PATH nor where this machine has its own."""
    home, real = lab.home("gpu"), sys.executable
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    older = shutil.copytree(REPOSITORY / "harness", home / "older/harness", ignore=shutil.ignore_patterns("*.pyc"))
    with (older / "errors.py").open("a") as file:
        file.write("# One line more.\n")

    def install(venv, sources):
        (venv / "bin").mkdir(parents=True)
        for name in ("python", "harness"):
            (venv / "bin" / name).write_text(f'#!/bin/sh\nPYTHONPATH={sources} exec {real} "$@"\n')
            (venv / "bin" / name).chmod(0o755)

    with (home / ".bashrc").open("a") as file:
        file.write("unset PYTHONPATH\n")
    install(home / ".venv", older.parent)
    assert re.search(rf"has harness [\d.]+\+\w+, and this is [\d.]+\+\w+; .*{real} -m pip install \.", refusal())
    install(home / "my clone/.venv", REPOSITORY)
    assert cpu_of("gpu")
