"""Whole runs over SSH."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.errors import UsageError
from harness.hosts.connection import LostAgentError
from harness.plan.options import Options
from harness.results.records import Fault, WorkerId
from harness.results.store import load_run
from harness.rpc import requests as rpc
from harness.rpc.requests import ask, require
from tests.hosts.delays import FAR, LEAST_RTT_S, quickest_step_s, statuses_but_for_rtt
from tests.support.agents import hosts_from, one_step, plan_from, start_command
from tests.support.cli import ONE_ROUND, SUPPORT, statuses, wait_until, workload
from tests.support.products import ECHO_SERVER, product
from tests.support.ssh import ADDRESSES, OTHER_CPU

MODEL = """\
import pathlib, time
from parts.steps import steady

def first(device):
    return steady(device)

def held(device):
    while pathlib.Path("hold").exists():
        pathlib.Path("holding").touch()
        time.sleep(0.05)
    return steady(device)
"""


def be_impatient(seconds):
    Path(".ssh/hosts.d/0-first").write_text(f"ServerAliveInterval 1\nServerAliveCountMax {seconds}")


def prepare(placement, options):
    plan = plan_from(options, placement.capabilities)
    require(placement.agent, rpc.Prepare(plan, None, "a-token"))
    return plan


def test_a_run_survives_a_connection_that_falls_silent(lab, harness):
    """The laptop has no torch, and the host has none of the user's files."""
    (lab.private / "parts").mkdir()
    shutil.copy(SUPPORT / "workloads.py", lab.private / "parts/steps.py")
    (lab.private / "model.py").write_text(MODEL)
    (harness.folder / "lacking").mkdir()
    for module in ("torch", "pyroute2", "pynvml", "psutil"):
        harness.write(f"lacking/{module}.py", "raise ImportError('not on this laptop')")
    harness.env["PYTHONPATH"] = f"{harness.folder / 'lacking'}:{SUPPORT.parents[1]}"
    be_impatient(4)
    (lab.home("gpu") / "hold").touch()
    models = f"{lab.private}/model.py:first,{lab.private}/model.py:held"
    flags = ("--client-host", "ssh://gpu", "--scenarios", "local", "--models", models)
    controller = harness.start("compare", *flags, "--device", "cpu", "--run-dir", "run", *ONE_ROUND)
    wait_until(lambda: (lab.home("gpu") / "holding").exists() or controller.poll() is not None)
    assert any(process.name() == "harness-server" for process in harness.processes())

    with lab.silenced("gpu"):
        _, complaint = controller.communicate(timeout=30)
        assert harness.leftovers(patience_s=20) == []
    assert controller.returncode == 1
    assert complaint.endswith(
        "lost the connection to ssh://gpu, which was silent for 4 s; what was measured is saved, "
        "so finish it with: harness compare --resume --run-dir run\n"
    )
    before = load_run(harness.folder / "run").rounds[0].samples
    assert [sample.workload for sample in before] == ["model.py:first"] * 2

    (lab.home("gpu") / "hold").unlink()
    summary = harness.summary("compare", "--resume", "--run-dir", "run")
    assert summary["finished"] and list(statuses(summary).values()) == ["ok"] * 4
    assert load_run(harness.folder / "run").rounds[0].samples == before
    assert not any("time.sleep" in file.read_text() for file in (harness.folder / "run").rglob("*.*"))


def test_a_server_on_another_host_is_proved_and_its_link_measured(lab, harness):
    unused = product(harness, "nothing", mode="remote", name="unused")
    scenarios = f"{harness.write('far.toml', FAR)},{unused}:remote"
    flags = ("--client-host", "ssh://cpu", "--server-host", "ssh://behind", "--scenarios", scenarios)
    summary = harness.summary("compare", *flags, "--models", workload("steady"), "--run-dir", "run", *ONE_ROUND)

    assert statuses_but_for_rtt(summary) == ["ok", "ok", "bypassed"]
    (measured,) = load_run(harness.folder / "run").rounds
    assert quickest_step_s(measured, "far") > LEAST_RTT_S
    assert all(turn.sent_bytes for sample in measured.samples if sample.scenario == "far" for turn in sample.turns)
    real, delayed = measured.probes["unused:remote"], measured.probes["far"]
    assert 0 < real.own_rtt_s < 0.01 and delayed.rtt_s > LEAST_RTT_S
    assert measured.startups["far"][1].server_s > 0
    assert summary["machine"]["cpu"] != OTHER_CPU
    assert [OTHER_CPU in caution["text"] for caution in summary["cautions"] if caution["kind"] == "hosts"] == [True]
    assert "server: Serving cpu on 127.0.0.1" in (harness.folder / "run/logs/far.log").read_text()


def test_tenants_share_a_server_on_another_host(lab, harness):
    flags = ("--client-host", "ssh://cpu", "--server-host", "ssh://gpu", "--device", "cpu", *ONE_ROUND)
    summary = harness.summary("share", "--tenants", f"{workload('steady')},{workload('second')}", *flags)
    assert statuses_but_for_rtt(summary) == ["ok"] * 4
    assert all(cell["evidence"]["Waits for the server"] for cell in summary["cells"] if cell["scenario"] == "remote")


def test_a_server_that_listens_everywhere_is_open_to_the_workers_host_alone(lab, harness):
    everywhere = [*ECHO_SERVER[:2], "0.0.0.0", "{bind_port}"]
    vgpu = product(harness, "nothing", mode="remote", server=everywhere, binds_all=True, imports=[])
    options = Options(client_host="ssh://cpu", server_host="ssh://gpu", vgpu=vgpu, command=("true",))
    with hosts_from(options) as placement:
        agent = placement.agent
        prepare(placement, options)
        require(agent, rpc.OpenLink("remote"))
        start_command(agent, "remote")
        listening = [line.split()[3].split(":") for line in lab.on("gpu", "ss", "-Hltn").splitlines()]
        forwarder = [(host, int(port)) for host, port in listening if port not in ("22", "2222")]
        assert [host for host, _ in forwarder] == [ADDRESSES["gpu"]] * 2

        def echoes(host):
            with lab.entered(host):
                return [address for address in forwarder if _echoes(address)]

        assert (len(echoes("cpu")), echoes("laptop")) == (1, [])

        start_command(agent, "native")
        turns = [one_step(name) for name in ("remote", "remote", "native", "native", "remote")]
        assert [turn.sent_bytes for turn in agent.ask_all(turns, in_order=True)] == [0, 0, None, None, 0]

        (server,) = (process for process in harness.processes() if "0.0.0.0" in process.cmdline())
        server.kill()
        wait_until(lambda: isinstance(ask(agent, rpc.GiveEvidence(WorkerId("remote"))), Fault), 10)
        _, fault = agent.ask_all(turns, in_order=True)
        assert fault.cause.startswith("the server was killed by SIGKILL")


def _echoes(address):
    with socket.create_connection(address, 10) as connection:
        connection.sendall(b".")
        try:
            return connection.recv(1) == b"."
        except ConnectionResetError:
            return False


def test_a_server_host_that_falls_silent_ends_the_wait_for_a_worker(lab, harness):
    be_impatient(2)
    vgpu = product(harness, "nothing", mode="remote", imports=[])
    options = Options(server_host="ssh://gpu", vgpu=vgpu, command=("sleep 600",))
    with hosts_from(options) as placement:
        prepare(placement, options)
        require(placement.agent, rpc.OpenLink("remote"))
        start_command(placement.agent, "remote")
        time.sleep(2.5)  # Silence between requests is no lost connection.
        require(placement.agent, rpc.GiveEvidence(WorkerId("remote")))
        with lab.silenced("gpu"), pytest.raises(LostAgentError, match="ssh://gpu, which was silent"):
            ask(placement.agent, one_step("remote"))


def test_a_large_message_to_a_silent_host_does_not_hang(lab):
    be_impatient(2)
    options = Options(client_host="ssh://behind", scenarios="native", command=("true",))
    with hosts_from(options) as placement:
        large = rpc.Prepare(prepare(placement, options), None, "", {"model.py": {"model.py": bytes(8 << 20)}})
        require(placement.agent, large)
        with lab.silenced("cpu"), pytest.raises(LostAgentError, match="silent for 2 s"):
            ask(placement.agent, large)


def test_hosts_with_different_libraries_are_refused(lab, harness):
    (harness.folder / "older/torch-1.0.dist-info").mkdir(parents=True)
    harness.write("older/torch-1.0.dist-info/METADATA", "Name: torch\nVersion: 1.0+cpu")
    harness.write("harness.toml", f'[ssh.cpu.env]\nPYTHONPATH = "{harness.folder}/older:{SUPPORT.parents[1]}"')
    options = Options(client_host="ssh://cpu", server_host="ssh://gpu")
    with pytest.raises(UsageError, match=r"client host has torch 1\.0 and the server host 2"), hosts_from(options):
        pass


def test_a_server_host_that_the_workers_cannot_reach_needs_an_address(lab, harness):
    advice = r"cannot reach behind \(10.77.3.2, port .* set `address` under"
    with pytest.raises(UsageError, match=advice), hosts_from(Options(server_host="ssh://behind")):
        pass
    harness.write("harness.toml", f'[ssh.behind]\naddress = "{ADDRESSES["gpu"]}"')
    with hosts_from(Options(server_host="ssh://behind")) as placement:
        assert placement.hosts.server == "ssh://behind"


def test_arguments_and_environment_arrive_as_text(lab, harness):
    text = "a b\t'c' \"d\" $(touch ran) `touch ran` $HOME; \\ * é\n# !"
    record = "import json, os, sys; json.dump([sys.argv[1], dict(os.environ)], open('seen', 'w'))"
    wrapper = ["sh", "-c", '"$0" -c "$1" "$2"; shift 2; exec "$@"', "{python}", record, text]
    env = {"OF_PRODUCT": text, "OF_SETTING": "{home}"}
    vgpu = product(harness, "nothing", prefix=wrapper, env=env, imports=[])
    harness.write(vgpu, '[vars]\nhome = "~/acme"\n' + Path(vgpu).read_text())
    harness.write("harness.toml", f"[ssh.gpu.env]\nOF_HOST = {json.dumps(text)}\nAPI_TOKEN = 'of-the-host'")
    command = "echo $API_TOKEN; python -c 'import sys; print(sys.prefix)' > prefix"
    options = Options(client_host="ssh://bench@gpu", vgpu=vgpu, scenarios="ngpu", command=(command,))
    with hosts_from(options) as placement:
        prepare(placement, options)
        start_command(placement.agent, "ngpu")
        require(placement.agent, one_step("ngpu"))
        assert "of-the-host" not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
        require(placement.agent, rpc.Stop("ngpu"))
        assert require(placement.agent, rpc.ReadLog("ngpu")) == "worker: [redacted]\n"

    home = lab.home("gpu")
    argument, seen = json.loads((home / "seen").read_text())
    assert [argument, seen["OF_PRODUCT"], seen["OF_HOST"]] == [text] * 3
    assert seen["OF_SETTING"] == str(home / "acme")
    assert (home / "prefix").read_text().strip() == sys.prefix
    assert not (home / "ran").exists()
