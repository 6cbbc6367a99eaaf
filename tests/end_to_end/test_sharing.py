"""`harness share` with real processes, and products whose true figures are known."""

import csv
import io

import pytest

from tests.support.cli import ONE_ROUND, REPOSITORY, SUPPORT, causes
from tests.support.products import ECHO_SERVER, product

WITHIN = 0.05


def tenants(*names):
    return ",".join(f"{SUPPORT / 'tenants.py'}:{name}" for name in names)


def card(harness, kind, keys="survives_fork = true"):
    """With only HARNESS_ variables, it shares native's import of torch."""
    values = {"CARD": kind, "FOLDER": harness.folder, "TENANT": "{tenant}", "SHARE": "{share}"}
    variables = ", ".join(f'HARNESS_TEST_{name} = "{value}"' for name, value in values.items())
    text = f"""
        vars.share = 100
        [ngpu]
        env = {{ {variables} }}
        share_setting = "share"
        proof.only_a_setting = true
        {keys}
    """
    return harness.write(f"{kind}.toml", text) + ":ngpu"


def share(harness, *arguments):
    """The CSV's rows of means, by scenario and tenant."""
    result = harness("share", *arguments, "--device", "cpu", *ONE_ROUND, "--format", "csv")
    assert result.stdout, result.stderr
    assert harness.leftovers() == []
    rows = (row for row in csv.DictReader(io.StringIO(result.stdout)) if row["statistic"] == "mean")
    return {(row["scenario"].removesuffix(":ngpu"), int(row["tenant"])): row for row in rows}


def figures(rows, scenario):
    """Time ratios beside each other and alone, then total throughput and fairness."""
    own = [row for (name, _), row in rows.items() if name == scenario]
    ratios = [1 + float(row[name] or 0) / 100 for name in ("loss_pct", "alone_loss_pct") for row in own]
    return [*ratios, float(own[0]["total_throughput"]), float(own[0]["fairness"])]


def test_a_lock_and_no_lock_give_their_true_figures_although_one_tenant_starts_late(harness):
    rows = share(harness, "--tenants", tenants("quick", "late"), "--scenarios", card(harness, "lock"))
    assert figures(rows, "native") == pytest.approx([1, 1, 1, 1, 2, 1], rel=WITHIN)
    # Steps of 20 and 40 ms take turns, so each takes 60.
    assert figures(rows, "lock") == pytest.approx([3, 1.5, 1, 1, 1, 0.9], rel=WITHIN)
    assert rows["lock", 1]["workload"] == "tenants.py:quick"


def test_an_unfair_split_is_set_against_the_shares(harness):
    arguments = "--tenants", tenants("quick", "quick"), "--shares", "60,40", "--scenarios", card(harness, "split")
    rows = share(harness, *arguments)
    fairness = (0.8 / 0.6 + 0.2 / 0.4) ** 2 / (2 * ((0.8 / 0.6) ** 2 + (0.2 / 0.4) ** 2))
    assert figures(rows, "split") == pytest.approx([1.25, 5, 1.25, 5, 1, fairness], rel=WITHIN)
    assert [row["share_pct"] for row in rows.values()] == ["", "60", "", "40"]
    achieved = [float(rows["split", tenant]["achieved_share_pct"]) for tenant in (1, 2)]
    assert achieved == pytest.approx([80, 20], rel=WITHIN)


def test_a_tenant_that_ends_early_leaves_no_total_and_no_figure_for_its_neighbour(harness):
    rows = share(harness, "--tenants", tenants("quick", "dying"), "--scenarios", card(harness, "lock", keys=""))
    assert [rows["lock", tenant]["status"] for tenant in (1, 2)] == ["failed", "failed"]
    assert "tenant 2" in rows["lock", 1]["cause"] and "SIGKILL" in rows["lock", 2]["cause"]
    assert {rows["lock", 1][name] for name in ("loss_pct", "total_throughput", "fairness")} == {""}
    assert rows["native", 1]["status"] == "ok"


def test_a_tenant_that_cannot_keep_up_is_overloaded_and_its_neighbour_keeps_its_figure(harness):
    rows = share(harness, "--tenants", tenants("quick", "slow"), "--load", "50%", "--scenarios", card(harness, "lock"))
    natively = rows["native", 1]
    assert (natively["status"], natively["metric"]) == ("ok", "request_latency")
    # It has the same requests with and without its neighbour, and some of them queue.
    assert float(natively["loss_pct"]) == pytest.approx(0, abs=10)
    assert float(natively["time_ms"]) > 24
    assert (rows["lock", 1]["status"], rows["lock", 1]["loss_pct"]) == ("overloaded", "")
    assert float(rows["lock", 2]["loss_pct"]) == pytest.approx(50, abs=7.5)
    assert float(rows["lock", 2]["total_throughput"]) == pytest.approx(1, rel=WITHIN)


def test_memory_limits_are_tried(harness):
    limits = {"limit": "256m", "none": "64m", "kills-neighbour": "64m"}
    harness.env["PYTHONPATH"] = str(REPOSITORY)
    keys = 'imports = ["tests.support.tenants"]\nsurvives_fork = true\nmemory_limit = "{}"'
    scenarios = [card(harness, kind, keys.format(limit)) for kind, limit in limits.items()]
    rows = share(harness, "--tenants", "probe-sync,probe-sync", "--scenarios", ",".join(scenarios))
    found = {kind: (rows[kind, 1]["quota_ending"], bool(rows[kind, 1]["quota_harm"])) for kind in limits}
    assert found == {
        "limit": ("clean error", False),
        "none": ("no error", False),
        "kills-neighbour": ("unclean error", True),
    }
    assert 200 << 20 < int(rows["limit", 1]["quota_got_bytes"]) <= 256 << 20
    assert {row["status"] for row in rows.values()} == {"ok"}


def test_with_no_flags_it_runs_two_models_natively_and_under_the_built_in_product(harness):
    summary = harness.summary("share", *ONE_ROUND)
    assert causes(summary) == {}
    assert list(summary["cell"]) == [
        (row, scenario) for row in ("1: hf_Bert", "2: BERT_pytorch") for scenario in ("native", "local")
    ]
    assert summary["cell"]["2: BERT_pytorch", "local"]["evidence"]["Waits for the server"]


@pytest.mark.parametrize(("keys", "servers"), [({}, 1), ({"server_for_each_tenant": True}, 3)])
def test_tenants_share_a_server_unless_its_file_says_otherwise(harness, keys, servers):
    server = ["sh", "-c", f'echo {{tenant}} >> {harness.folder}/servers; exec "$@"', "-", *ECHO_SERVER]
    file = product(harness, "trips", "remote", env={"HARNESS_TEST_TRIPS": "1"}, server=server, **keys)
    model = f"{SUPPORT / 'workloads.py'}:steady"
    rows = share(harness, "--tenants", ",".join([model] * 3), "--vgpu", file, "--scenarios", "cross-az")
    assert {row["cause"] for row in rows.values()} == {""}
    rounds = len(list(harness.folder.glob("runs/latest/rounds/*")))
    assert sorted((harness.folder / "servers").read_text().split()) == sorted(["1", "2", "3"][:servers] * rounds)
    assert all(float(rows["cross-az", tenant]["added_rtt_ms"]) == pytest.approx(2, abs=0.3) for tenant in (1, 2, 3))
