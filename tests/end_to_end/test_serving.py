"""`--llm-server` and `llm-serve`, with real processes."""

import csv
import io
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.worker.server_processes import require_loopback
from harness.workloads.served import with_temporary_files_in
from tests.support.cli import ONE_ROUND, SUPPORT
from tests.support.products import ECHO_SERVER

SERVER = shlex.join([sys.executable, str(SUPPORT / "llm_server.py")]) + " {port}"


def layer(harness, traits, extra="proof.only_a_setting = true", **env):
    variables = ", ".join(f'{name} = "{value}"' for name, value in {"TEST_TRAITS": traits, **env}.items())
    return harness.write(f"{traits}.toml", f"[ngpu]\nenv = {{ {variables} }}\n{extra}") + ":ngpu"


def rows_of(harness, *arguments):
    result = harness(*arguments, "--device", "cpu", *ONE_ROUND, "--format", "csv")
    assert result.stdout, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def serve(harness, scenarios, *flags, traits=""):
    server = f"{SERVER} {traits}"
    return rows_of(harness, "compare", "--llm-server", server, "--scenarios", ",".join(scenarios), *flags)


def verdicts(rows):
    return {row["scenario"].removesuffix(":ngpu"): (row["status"], row["cause"]) for row in rows}


def test_a_server_with_known_delays_and_uneven_chunks_gives_its_true_figures(harness):
    harness.env["TEST_PROMPTS"] = str(harness.folder / "native.txt")
    slow = layer(harness, "slow", TEST_PROMPTS=harness.folder / "slow.txt")
    rows = serve(harness, [slow], "--tokens", "40x11", "--concurrency", "1,4", traits="picky loads")
    assert {(row["workload"], row["status"], row["method"]) for row in rows} == {("llm-server", "ok", "serving")}
    assert len(rows) == 2 * 2 * 7
    for row in (row for row in rows if row["statistic"] == "mean"):
        slowness, at_once = 1 if row["scenario"] == "native" else 2, int(row["concurrency"])
        times_ms = {"ttft": 20, "tpot": 4, "request_latency": 60}
        if row["metric"] == "output_tokens":
            assert (row["time_ms"], row["unit"]) == ("", "tok/s")
            assert float(row["value"]) == pytest.approx(at_once * 11 / (0.06 * slowness), rel=0.1)
        else:
            assert float(row["value"]) == pytest.approx(times_ms[row["metric"]] * slowness, rel=0.2)
        assert float(row["loss_pct"] or 100) == pytest.approx(100, abs=25)

    native, under = ((harness.folder / name).read_text().splitlines() for name in ("native.txt", "slow.txt"))
    assert len({*native}) == len(native) and {len(each.split()) for each in native} == {40}
    # Only the untimed requests that keep the concurrency up at the end may differ in number.
    assert len({*native} ^ {*under}) <= 4
    assert "| Output tokens " in harness("report", "runs/latest").stdout
    assert "Average" not in harness("report", "runs/latest", "--format", "html").stdout
    assert harness("check", "runs/latest", "--max-loss", "500%").returncode == 3


def test_requests_that_queue_count_their_wait_and_add_no_throughput(harness):
    rows = serve(harness, ["native"], "--tokens", "8x6", "--concurrency", "4", traits="queues")
    means = {row["metric"]: float(row["value"]) for row in rows if row["statistic"] == "mean"}
    assert means == pytest.approx({"ttft": 140, "tpot": 4, "request_latency": 160, "output_tokens": 150}, rel=0.1)


def test_a_request_that_fails_or_differs_gives_no_figure(harness):
    expected = {
        "errs": ("failed", "answered a request with 500"),
        "dies": ("failed", "the LLM server exited with code 3: the engine has died"),
        "hangs-up": ("failed", "cut off"),
        "fails-late": ("failed", "out of blocks"),
        "truncates": ("failed", "cut off after 3 of 4 tokens"),
        "uncounted": ("failed", "include_usage"),
        "buffers": ("failed", "all at once"),
        "stops": ("wrong-output", "8 tokens in and 3 out, and natively 8 tokens in and 4 out"),
        "garbles": ("wrong-output", "not native's text"),
    }
    rows = serve(harness, [layer(harness, each) for each in expected], "--tokens", "8x4", "--concurrency", "1")
    found = verdicts(rows)
    assert found.pop("native") == ("ok", "")
    assert {name: (status, expected[name][1] in cause or cause) for name, (status, cause) in found.items()} == {
        name: (status, True) for name, (status, _) in expected.items()
    }
    assert {row["value"] for row in rows if row["scenario"] != "native"} == {""}


def test_the_layer_must_be_in_the_process_that_computes_and_is_not_in_the_load_generator(harness):
    kept, shed = (layer(harness, each, "", LD_PRELOAD="libanl.so.1") for each in ("keeps", "sheds-the-layer"))
    wrapped = layer(harness, "wrapped", 'prefix = ["sh", "-c", \'echo "$*" >> wrapped.txt; exec "$@"\', "sh"]')
    idle = harness.write("idle.toml", f"[remote]\nserver = {ECHO_SERVER}") + ":local"
    found = verdicts(serve(harness, [kept, shed, wrapped, idle], "--tokens", "8x4", "--concurrency", "2"))
    assert {name: status for name, (status, _) in found.items()} == {
        "native": "ok",
        "keeps": "ok",
        "sheds-the-layer": "bypassed",
        "wrapped": "unverified",
        "idle:local": "bypassed",
    }
    (started,) = (harness.folder / "wrapped.txt").read_text().splitlines()
    assert "llm_server.py" in started


def test_a_server_that_leaves_the_foreground_is_told_so(harness):
    assert "must stay in the foreground" in verdicts(serve(harness, ["native"], traits="&"))["native"][1]


def test_a_server_that_listens_beyond_loopback_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as private:
        require_loopback(private.getsockname()[1])
    with socket.create_server(("", 0)) as public, pytest.raises(HarnessError, match=r"listens on 0\.0\.0\.0"):
        require_loopback(public.getsockname()[1])


def test_a_server_is_a_tenant(harness):
    arguments = "--llm-server", SERVER, "--tenants", "llm-server,llm-server", "--tokens", "8x6", "--concurrency", "2"
    rows = rows_of(harness, "share", *arguments, "--scenarios", layer(harness, "slow"))
    assert {row["status"] for row in rows} == {"ok"}
    under = {(row["tenant"], row["metric"]): row for row in rows if row["statistic"] == "mean" and row["product"]}
    assert {metric for _, metric in under} == {"ttft", "tpot", "request_latency", "output_tokens"}
    for row in under.values():
        assert [float(row["loss_pct"]), 100 * float(row["total_throughput"])] == pytest.approx([100, 100], abs=20)
    assert "| TPOT, mean " in harness("report", "runs/latest").stdout


def test_the_shipped_server_is_transformers_serve_under_the_built_in_product(harness):
    harness.env["HF_HOME"] = str(harness.folder / "hub")
    before = set(Path("/tmp").glob("pymp-*"))
    flags = ("--models", "llm-serve", "--tokens", "16x6", "--scenarios", "cross-az", "--device", "cpu", *ONE_ROUND)
    summary = harness.summary("compare", *flags)
    assert {(cell["status"], cell["cause"]) for cell in summary["cells"]} == {("ok", None)}
    native, remote = (
        summary["cell"]["llm-serve at concurrency 1: TPOT, mean", each] for each in ("native", "cross-az")
    )
    # Each token comes back to the host, across 2 ms.
    assert remote["times"]["time_ms"] > max(2, native["times"]["time_ms"])
    same, compared = remote["evidence"]["Native's text"].removesuffix(" answers").split(" of ")
    assert same == compared and int(same) > 20
    assert [*(harness.folder / "hub").rglob("*.safetensors"), *harness.scratch.glob("pymp-*")] == []
    assert set(Path("/tmp").glob("pymp-*")) <= before


# Python 3.15.1 cannot make its socket in a folder whose path has 76 to 79 characters, and beyond that it uses /tmp.
@pytest.mark.parametrize("length", [76, 150])
def test_the_shipped_servers_sockets_are_in_its_scratch_folder_however_long_its_path(length):
    program = "import os, multiprocessing.connection as c; print(os.path.realpath(c.Listener().address))"
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        scratch = Path(f"{parent}/it's $HOME ".ljust(length, "x"))
        scratch.mkdir()
        line = with_temporary_files_in(scratch, "exec " + shlex.join([sys.executable, "-c", program]))
        assert subprocess.check_output(line, shell=True, text=True).startswith(f"{scratch.resolve()}/")
