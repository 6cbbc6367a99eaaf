"""How near a default run of `share` comes to known answers: python -m tests.benchmarks.known_tenants"""

import tempfile
import time

from tests.end_to_end.test_sharing import card, tenants
from tests.support.cli import Harness

SHARES = (60, 40)
# The time ratios of steps of 20 and 40 ms, beside each other.
TRUE_RATIOS = {"native": (1, 1), "lock:ngpu": (3, 1.5), "split:ngpu": (1.25, 5)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        harness, began = Harness(folder), time.monotonic()
        flags = "--scenarios", f"{card(harness, 'lock')},{card(harness, 'split')}", "--shares", "{},{}".format(*SHARES)
        summary = harness.summary("share", "--tenants", tenants("quick", "slow"), "--device", "cpu", *flags)
    print(f"{summary['rounds']} rounds in {time.monotonic() - began:.0f} s; {summary['cautions']}")
    for column in summary["sharings"][0]["columns"]:
        ratios, shares = TRUE_RATIOS[column["scenario"]], (1, 1) if column["scenario"] == "native" else SHARES
        losses = [cell["loss"] for cell in summary["cells"] if cell["scenario"] == column["scenario"]]
        found = [[1 + loss[key] / 100 for key in ("pct", "low_pct", "high_pct")] for loss in losses]
        found += [list(column[name].values()) for name in ("total_throughput", "fairness")]
        rates = [1 / ratio / share for ratio, share in zip(ratios, shares, strict=True)]
        truths = [*ratios, sum(1 / each for each in ratios), sum(rates) ** 2 / (2 * sum(each**2 for each in rates))]
        for name, (value, low, high), truth in zip(("1", "2", "total", "fairness"), found, truths, strict=True):
            error = f"{value / truth - 1:+.1%} of {truth:.3f}"
            print(f"{column['scenario']} {name}: {value:.3f} [{low:.3f}, {high:.3f}], {error}")
