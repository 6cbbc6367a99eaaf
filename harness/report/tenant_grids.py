"""The tables of tenants that share a card, and the words that explain them."""

from collections.abc import Callable, Iterator

from harness.analysis.intervals import Estimate, Loss
from harness.analysis.model import Cell, SharedColumn, Sharing, Summary, TenantFigures
from harness.analysis.tails import MIN_STEPS_FOR_P99
from harness.report.figures import write_absence, write_cell_loss, write_estimate, write_figure, write_loss, write_time
from harness.report.grid import Grid

_ENDINGS = {
    "clean error": "a clean out-of-memory error",
    "unclean error": "no clean error",
    "no error": "not stopped",
    "no room": "not tried: the device has too little free memory",
    "not run": "not tried",
}


def tenant_grids(summary: Summary) -> Iterator[Grid]:
    for sharing, source in zip(summary.sharings, summary.sources, strict=True):
        caption = f"{source.name}:" if len(summary.sources) > 1 else None
        yield _side_by_side(summary, sharing, caption)
        if rows := [_quota_row(column) for column in sharing.columns if column.quota]:
            header = ["Scenario", "Going past the limit", "Its neighbour", "Memory limit", "Allocated"]
            yield Grid(header, rows, word_columns=3)


def tenant_legend(summary: Summary) -> list[str]:
    figures = [cell.tenant for cell in summary.cells if cell.tenant and cell.times]
    with_shares = [each for each in figures if each.share_pct]
    loads = " or ".join(dict.fromkeys(f"{each.load_pct:g}%" for each in summary.sharings if each.load_pct))
    sentences = {
        "Loss = a tenant's time beside the others / its time alone and native - 1. Native is no product: on a GPU, "
        "its tenants take turns by the driver's time-slicing.": True,
        "Total throughput adds up each tenant's rate over its rate alone and native, so 1 is what one tenant gets by "
        "itself. Fairness is Jain's index of those rates, each over its share: 1 is fair.": True,
        "A server's mean is that of a request's latency. TTFT is the time to its first token, and TPOT the time for "
        "each later one.": any(each.others for each in figures),
        "A share is a rate over that native rate.": with_shares,
        "None is given for a tenant that cannot fill the card.": any(not each.achieved_share for each in with_shares),
        f"Tenant 1 gets requests at random times, at {loads} of its native rate. Its times count from when a request "
        "was due, and fairness leaves it out.": loads,
        f"A p99 takes {MIN_STEPS_FOR_P99} steps.": any(not each.p99_loss for each in figures),
        "Brackets hold 95% intervals.": summary.has_intervals,
    }
    return [text for text, applies in sentences.items() if applies]


def _side_by_side(summary: Summary, sharing: Sharing, caption: str | None) -> Grid:
    cells = summary.cells_by_name()
    rows = [
        row
        for name in sharing.rows
        for row in _tenant_rows([cells[name, column.scenario] for column in sharing.columns])
    ]
    totals = {
        "Total throughput": [write_estimate(column.total_throughput, 2) for column in sharing.columns],
        "Fairness": [write_estimate(column.fairness, 3) for column in sharing.columns],
    }
    return Grid(
        ["Tenant", "Figure", "Alone, native", *(column.label for column in sharing.columns)],
        rows,
        [[label, "", "", *texts] for label, texts in totals.items() if set(texts) != {"-"}],
        caption,
        word_columns=2,
    )


def _tenant_rows(cells: list[Cell]) -> Iterator[list[str]]:
    """Without those that no scenario has a figure for."""
    figures = [cell.tenant for cell in cells if cell.tenant]
    first = figures[0]

    def across(write: Callable[[TenantFigures], str]) -> list[str]:
        return list(map(write, figures))

    means = [write_time(cell.times.time_ms) if cell.times else write_absence(cell) for cell in cells]
    yield [f"{first.number}: {first.workload}", "Mean", _time(first.native_ms), *means]
    has_shares = any(each.share_pct for each in figures)
    rows = {
        "Loss": ["", *map(write_cell_loss, cells)],
        "p99": [_p99(first.native_p99_ms), *across(lambda each: _p99(each.p99_ms))],
        "p99 loss": ["", *across(lambda each: _loss(each.p99_loss))],
        **dict(_rows_of_a_server(figures)),
        "Loss with no neighbour": ["", *across(lambda each: _loss(each.alone_loss))],
        "Loss against Native": ["", *across(lambda each: _loss(each.loss_beside_native))],
        "Share, as set": ["", *across(lambda each: f"{each.share_pct}%" if each.share_pct else "-")],
        "Share with no neighbour": ["", *across(lambda each: _share(each.alone_share))] * has_shares,
        "Share beside the others": ["", *across(lambda each: _share(each.achieved_share))] * has_shares,
    }
    yield from (["", name, *texts] for name, texts in rows.items() if set(texts) - {"", "-"})


def _rows_of_a_server(figures: list[TenantFigures]) -> Iterator[tuple[str, list[str]]]:
    for label, (_, native) in {label: pair for each in figures for label, pair in each.others.items()}.items():
        cells = [each.others[label][0] if label in each.others else None for each in figures]
        yield label, [write_figure(native), *(write_figure(cell) if cell else "-" for cell in cells)]
        yield f"{label}: loss", ["", *map(write_cell_loss, cells)]


def _quota_row(column: SharedColumn) -> list[str]:
    test = column.quota
    assert test
    was_tried = test.ending not in ("no room", "not run")
    return [
        column.label,
        _ENDINGS[test.ending],
        "harmed" if test.harm else "unharmed" if was_tried else "-",
        _bytes(test.limit_bytes),
        _bytes(test.got_bytes) + " or more" * (test.ending == "no error") if was_tried else "-",
    ]


def _time(time_ms: float | None) -> str:
    return write_time(time_ms) if time_ms else "-"


def _p99(time_ms: Estimate | None) -> str:
    return _time(time_ms.value if time_ms else None)


def _loss(loss: Loss | None) -> str:
    return write_loss(loss) if loss else "-"


def _share(share: Estimate | None) -> str:
    return write_estimate(share, 1, in_percent=True)


def _bytes(count: int) -> str:
    return f"{count / 2**30:.2f} GiB" if count >= 1 << 30 else f"{count / 2**20:.0f} MiB"
