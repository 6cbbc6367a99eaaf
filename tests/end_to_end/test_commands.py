import csv
import io
import shlex
import sys

import pytest

from tests.support.cli import ONE_ROUND, causes
from tests.support.products import ECHO_SERVER

PRODUCT = f"""
[ngpu]
env = {{ PAUSE = "0.4" }}
proof.only_a_setting = true
[remote]
server = {ECHO_SERVER}
env = {{ HOST = "{{connect_host}}", PORT = "{{connect_port}}" }}
"""
CLIENT = """
import os, socket
if "HOST" in os.environ:
    with socket.create_connection((os.environ["HOST"], int(os.environ["PORT"]))) as server:
        for _ in range(200):
            server.sendall(b".")
            server.recv(1)
"""


# It prints what a serving benchmark does. Under the product every figure is twice as bad.
BENCHMARK = """
test "$PAUSE" && set -- 1000 80 240 || set -- 2000 40 120
printf 'Output token throughput (tok/s):  %s.00\\nMean TTFT (ms):   %s.00\\nP99 TTFT (ms):    %s.00\\nTPS %s.0' "$@" $1
"""


def compare(harness, scenario, command, *flags, budget=ONE_ROUND):
    file = harness.write("acme.toml", PRODUCT)
    flags = ("--vgpu", file, "--scenarios", scenario, "--device", "cpu", *budget, *flags)
    return harness.summary("compare", "--command", command, *flags)


def test_a_command_is_timed_whole_and_the_report_says_which_proofs_could_not_apply(harness):
    summary = compare(harness, "ngpu", "sleep ${PAUSE:-0.2}")
    assert summary["cells"][1]["loss"]["pct"] == pytest.approx(100, abs=10)
    assert [caution["kind"] for caution in summary["cautions"]] == ["command"]


def test_the_figure_can_come_from_the_output(harness):
    command = "echo time: 9 s; echo time: ${PAUSE:-0.25} ms"
    summary = compare(harness, "ngpu", command, "--pattern", r"time: ([\d.]+)")
    native, product = summary["cells"]
    assert "--pattern matched 2 times" in summary["cautions"][-1]["text"]
    assert (native["times"]["time_ms"], product["loss"]["pct"]) == pytest.approx((0.25, 60))
    assert (native["times"]["p50_ms"], native["times"]["load_s"]) == (0.25, None)


def test_a_figure_with_no_unit_is_refused_with_the_fix(harness):
    native, _ = compare(harness, "ngpu", "echo TPS 2000.0", "--pattern", r"TPS ([\d.]+)")["cells"]
    assert (native["status"], "no unit beside it" in native["cause"]) == ("failed", True)


def rows_of(harness):
    return list(csv.DictReader(io.StringIO(harness("report", "runs/latest", "--format", "csv").stdout)))


def test_times_and_rates_from_one_command_lose_alike_and_are_never_averaged(harness):
    patterns = [
        r"throughput \(tok/s\): +([\d.]+)",
        r"Mean TTFT \(ms\): +(?P<mean_ttft_ms>[\d.]+)\nP99 TTFT \(ms\): +(?P<p99_ttft_ms>[\d.]+)",
        r"TPS (?P<tokens_per_s>[\d.]+)",
    ]
    summary = compare(harness, "ngpu", BENCHMARK, *(f"--pattern={each}" for each in patterns))
    assert summary["columns"][1]["averages"] == []
    assert [
        (row["workload"], row["metric"], row["time_ms"], float(row["value"]), row["unit"], float(row["loss_pct"]))
        for row in rows_of(harness)
        if row["scenario"] == "ngpu"
    ] == [
        ("command", "pattern_1", "", 1000, "tok/s", 100),
        ("command", "mean_ttft_ms", "80.0", 80, "ms", 100),
        ("command", "p99_ttft_ms", "240.0", 240, "ms", 100),
        ("command", "tokens_per_s", "", 1000, "tokens/s", 100),
    ]


def test_repeated_commands_are_rows_and_a_slower_rate_fails_the_gate(harness):
    same, other_unit = "echo 5 it/s", 'test "$PAUSE" && echo 900 MB/s || echo 1 GB/s'
    flags = "--pattern", r"([\d.]+) \w+/s", "--command", same, "--time-budget", "20s"
    summary = compare(harness, "ngpu", "echo ${PAUSE:-0.8} it/s", *flags, budget=())
    assert summary["workloads"] == ["command 1", "command 2"]
    assert summary["columns"][1]["averages"][0]["loss"]["pct"] == pytest.approx(50)
    assert [harness("check", "runs/latest", "--max-loss", each).returncode for each in ("90%", "110%")] == [1, 0]
    assert (
        "in MB/s, and at first natively in GB/s"
        in compare(harness, "ngpu", other_unit, *flags[:2])["cells"][1]["cause"]
    )


def test_a_python_program_gets_the_products_imports_and_must_use_its_device(harness):
    program = f"{sys.executable} -c 'import sys, torch; torch.ones(2).to(sys.argv[1]).sum().item()' "
    commands = program + "{device}", program + "cpu {device}", "echo {device}"
    summary = harness.summary(
        "compare", *(f"--command={each}" for each in commands), "--scenarios", "ngpu", "--device", "cpu", *ONE_ROUND
    )
    assert [cell["status"] for cell in summary["cells"][1::2]] == ["ok", "unverified", "bypassed"]


def test_a_failing_command_keeps_its_last_words(harness):
    summary = compare(harness, "ngpu", 'test -z "$PAUSE" || { echo no device >&2; exit 4; }')
    assert causes(summary) == {("command", "ngpu"): "the command exited with code 4: no device"}


def test_a_command_must_wait_for_its_server(harness):
    native, remote = compare(harness, "cross-az", shlex.join([sys.executable, "-c", CLIENT]))["cells"]
    assert remote["times"]["time_ms"] - native["times"]["time_ms"] == pytest.approx(201 * 2, rel=0.35)
    assert compare(harness, "cross-az", "sleep 0.05")["cells"][1]["status"] == "bypassed"


def test_a_command_that_drops_the_preload_is_bypassed(harness):
    file = harness.write("acme.toml", '[ngpu]\nenv = { LD_PRELOAD = "libanl.so.1" }')
    flags = ("--vgpu", file, "--scenarios", "ngpu", "--device", "cpu", *ONE_ROUND)
    for command, status in (("sleep 0.1", "ok"), ("env -u LD_PRELOAD sleep 0.1; true", "bypassed")):
        assert harness.summary("compare", "--command", command, *flags)["cells"][1]["status"] == status


def test_the_harnesss_own_rehearsal_does_not_use_up_the_timeout(harness):
    assert causes(compare(harness, "ngpu", "sleep 1.2", "--timeout", "2s")) == {}


def test_a_server_that_dies_fails_a_command_that_carries_on_without_it(harness):
    server = '["sh", "-c", "until test -e {scratch}/used; do sleep 0.01; done; echo crashed; exit 3"]'
    file = harness.write("acme.toml", f'[local]\nserver = {server}\nenv = {{ USED = "{{scratch}}/used" }}')
    flags = ("--vgpu", file, "--scenarios", "local", "--device", "cpu", *ONE_ROUND)
    summary = harness.summary("compare", "--command", 'touch "${USED:-native}"; sleep 0.15', *flags)
    assert causes(summary) == {("command", "local"): "the server exited with code 3: crashed"}


def test_secrets_in_a_command_are_not_saved(harness):
    summary = compare(harness, "ngpu", "HF_TOKEN=hunter2-a sh -c 'echo $HF_TOKEN $1; exit 1' --api-key hunter2-b")
    assert summary["cells"][0]["cause"] == "the command exited with code 1: [redacted] [redacted]"
    assert "hunter2" not in "".join(path.read_text() for path in (harness.folder / "runs/latest").rglob("*.*"))


def test_a_bearer_a_token_in_a_url_and_the_last_line_of_a_key_are_not_saved(harness):
    harness.env["SIGNING_KEY"] = "hunter2-first\nhunter2-last"
    command = "echo 'Authorization: Bearer hunter2-a' https://hunter2-b@example.com --max-tokens 100000"
    summary = compare(harness, "ngpu", command + '; echo "$SIGNING_KEY"; exit 1')
    assert summary["cells"][0]["cause"] == "the command exited with code 1: [redacted]"
    assert "--max-tokens 100000" in summary["command"]
    assert "hunter2" not in "".join(path.read_text() for path in (harness.folder / "runs/latest").rglob("*.*"))
