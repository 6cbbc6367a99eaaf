"""The rows of programs that give several figures, and what a reader should know about programs."""

from collections.abc import Iterator
from statistics import fmean

from harness.analysis.cells import cell_of
from harness.analysis.history import History
from harness.analysis.model import Caution, Cell, Column
from harness.analysis.proofs import Verdict
from harness.analysis.replies import Replies
from harness.analysis.tails import MIN_STEPS_FOR_P99
from harness.plan.measures import OUTPUT_TOKENS, TOKENS_A_SECOND, Measure, figure_row, serving_label
from harness.plan.model import NATIVE, Command, LlmServer, Workload

# Past this, chunks often wait for the load generator.
_BUSY_SENDER = 0.6


def rows_of(workload: Workload) -> dict[str, Measure]:
    """By name."""
    is_server = isinstance(workload.source, LlmServer)
    return {
        figure_row(workload.name, serving_label(each, each.metric == OUTPUT_TOKENS) if is_server else each.metric): each
        for each in workload.measures
    } or {workload.name: workload.measure}


def figure_cells(
    history: History, workload: Workload, columns: list[Column], verdicts: dict[str, Verdict]
) -> Iterator[Cell]:
    server = workload.source if isinstance(workload.source, LlmServer) else None
    for name, measure in rows_of(workload).items():
        for column in columns:
            cell = cell_of(history, workload, column, verdicts[column.scenario], measure)
            cell.workload, cell.figure_of = name, workload.name
            if server:
                cell.figure_of, cell.concurrency = server.name, server.concurrency
                cell.rate_unit = TOKENS_A_SECOND if measure.metric == OUTPUT_TOKENS else None
                if cell.times and measure != workload.measure:
                    # The traffic is that of a whole request.
                    cell.times.sent_bytes_per_step = cell.times.received_bytes_per_step = None
            yield cell


def caption_of(history: History, workload: Workload) -> str | None:
    if not workload.measures:
        return workload.caption
    if isinstance(workload.source, Command):
        return f"{workload.name}: the figures that it printed."
    replies = [each for own in history.samples(workload.name, NATIVE).values() for each in own.turns[0].replies]
    if not replies:
        return f"{workload.name}:"
    prompt, output = fmean(each.prompt_tokens for each in replies), fmean(each.output_tokens for each in replies)
    return f"{workload.name}: {len(replies)} requests a scenario, with {prompt:.0f} tokens in and {output:.0f} out."


def program_cautions(history: History, cells: list[Cell]) -> Iterator[Caution]:
    """`cells` have figures, and stand for whole workloads."""
    named = [
        f"{each.name} is {each.source.line}" for each in history.plan.workloads if isinstance(each.source, Command)
    ]
    if named[1:]:
        yield Caution("commands", f"The rows: {'; '.join(named)}", "note")
    starts: dict[str, dict[str, str]] = {}
    fewest = MIN_STEPS_FOR_P99
    for cell in cells:
        server, scenario = history.workloads[cell.workload].source, history.scenarios[cell.scenario]
        if not (isinstance(server, LlmServer) and cell.times):
            continue
        starts.setdefault(server.name, {})[scenario.label] = f"{cell.times.load_s:.1f} s"
        fewest = min(fewest, cell.times.steps or 0)
        samples = history.samples(cell.workload, cell.scenario).values()
        if (busy := fmean(turn.sender_busy for each in samples for turn in each.turns)) > _BUSY_SENDER:
            yield Caution(
                "sender",
                f"The load generator was {busy:.0%} busy with {cell.workload} under {scenario.label}, so it may have "
                "held the server back; lower --concurrency.",
                "inconclusive",
            )
        if (replies := Replies(history, cell.workload, scenario)).differing:
            yield Caution(
                "text",
                f"Under {scenario.label}, {replies.differing} of {replies.compared} greedy answers of {cell.workload} "
                f"are not native's text. That can be rounding, as {replies.excuse}; most begin as native's do.",
            )
    for name, own in starts.items():
        times = "; ".join(f"{label} {text}" for label, text in own.items())
        yield Caution("start-up", f"Start-up of {name}, to its first answer, is in no figure: {times}.", "note")
    if fewest < MIN_STEPS_FOR_P99:
        yield Caution(
            "p99",
            f"A p99 of {fewest} requests is decided by the slowest few of them, and can miss a rare stall. It takes "
            f"about {MIN_STEPS_FOR_P99} to be steady; a lower --ci-width with a longer --time-budget gives more.",
            "note",
        )
