"""What a reader should know before believing the cells that passed their proofs."""

from collections.abc import Iterator

from harness.analysis.history import History
from harness.analysis.intervals import holm_rejections
from harness.analysis.method_cautions import method_cautions
from harness.analysis.model import Caution, Cell
from harness.analysis.program_rows import program_cautions
from harness.analysis.proofs import reference_of
from harness.plan.model import NATIVE, Scenario
from harness.results.records import Card, Round

# An idle card shows a few MiB in use; one more CUDA context takes hundreds.
_NEIGHBOUR_MEMORY_BYTES = 200 << 20
_NEIGHBOUR_UTILISATION_PCT = 5


def cautions(history: History, cells: list[Cell]) -> Iterator[Caution]:
    passed = [cell for cell in cells if cell.times]
    yield from method_cautions(history, passed)
    if history.plan.device != "cpu":
        yield from _about_neighbours(history)
        yield from _about_throttling(history, passed)
    yield from _about_outputs(history, passed)
    yield from _about_native_preloads(history)
    if history.run.header.options.command is not None:
        yield from _about_the_command(history, passed)
    if history.plan.network and history.plan.network.server:
        yield Caution("server", "The server was not the harness's own, so it may have had another card than native.")
    yield from program_cautions(history, passed)
    yield from _about_two_hosts(history)
    for scenario in history.plan.scenarios[1:]:
        if own := [cell for cell in passed if cell.scenario == scenario.name]:
            yield from _about_card(history, scenario)
            yield from _about_the_link(history, scenario)
            yield from _about_unlikely_losses(scenario, own)
    crowded = {
        sample.workload: None for measured in history.run.rounds for sample in measured.samples if sample.crowded
    }
    if crowded:
        yield Caution("crowded", f"Too big to share the device, so timed one scenario at a time: {', '.join(crowded)}.")


def _about_two_hosts(history: History) -> Iterator[Caution]:
    header = history.run.header
    if not (header.hosts and (client := header.hosts.client_machine)):
        return
    workers, native = (f"{each.cpu} with Python {each.versions.get('python')}" for each in (client, header.machine))
    if workers != native:
        labels = ", ".join(scenario.label for scenario in history.plan.scenarios if scenario.link)
        yield Caution(
            "hosts",
            f"The workers of {labels} ran on {workers}, and native on {native}. Where a step waits for its CPU, the "
            "loss includes that difference. The scenario local shows the product's cost on native's CPU.",
        )


def _about_neighbours(history: History) -> Iterator[Caution]:
    idle = [measured.idle_card for measured in history.run.rounds if measured.idle_card]
    processes = [card.processes for card in idle if card.processes is not None]
    memory = [card.memory_used_bytes for card in idle if card.memory_used_bytes is not None]
    load = [card.utilisation_pct for card in idle if card.utilisation_pct is not None]
    signs = [
        *([f"{max(processes)} other process(es)"] if any(processes) else []),
        *([f"{max(memory) >> 20} MiB in use"] if max(memory, default=0) > _NEIGHBOUR_MEMORY_BYTES else []),
        *([f"{max(load):.0f}% load"] if max(load, default=0) > _NEIGHBOUR_UTILISATION_PCT else []),
    ]
    if signs:
        yield Caution("neighbours", f"The card had other users ({', '.join(signs)}); measure again when it is idle.")
    elif history.run.rounds and not (memory or load):
        yield Caution("telemetry", "NVML could not read the card, so other users of it are unknown.")


def _about_throttling(history: History, cells: list[Cell]) -> Iterator[Caution]:
    turns = [
        (cell.workload, turn.throttle_reasons)
        for cell in cells
        for sample in history.samples(cell.workload, cell.scenario).values()
        for turn in sample.turns
    ]
    throttled = [(workload, reasons) for workload, reasons in turns if reasons]
    if throttled:
        reasons = ", ".join(sorted({reason for _, each in throttled for reason in each}))
        workloads = ", ".join({workload: None for workload, _ in throttled})
        yield Caution(
            "throttling",
            f"The card was throttled ({reasons}) in {len(throttled)} of {len(turns)} turns, in {workloads}. "
            "A scenario that leaves the card idle for longer is throttled less, which lowers its loss.",
        )
    elif turns and all(reasons is None for _, reasons in turns):
        yield Caution("telemetry", "NVML could not read the card's throttle reasons, so throttling is unknown.")


def _about_outputs(history: History, cells: list[Cell]) -> Iterator[Caution]:
    for workload in {cell.workload: None for cell in cells if cell.scenario != NATIVE}:
        reference = reference_of(history, workload)
        if reference and reference.is_too_noisy:
            yield Caution(
                "outputs",
                f"{workload} gives other outputs each time natively, so wrong ones could pass; seed its randomness.",
            )
        elif reference and not reference.can_check_late_steps:
            yield Caution(
                "outputs",
                f"{workload} changes from step to step, so after its first steps it was checked only for NaN.",
            )


def _about_the_command(history: History, cells: list[Cell]) -> Iterator[Caution]:
    samples = {(cell.workload, cell.scenario): history.samples(cell.workload, cell.scenario).values() for cell in cells}
    untested = {
        history.scenarios[name].label: None
        for (_, name), own in samples.items()
        if history.scenarios[name].proof.waits_for_server and not any(sample.causal_test for sample in own)
    }
    evidence = [sample.evidence for own in samples.values() for sample in own if sample.evidence]
    details = {key: text for each in evidence for key, text in each.details.items()}
    missing = ["the output check", "which device it used"]
    if untested:
        missing.append(f"the causal test, for which it runs too long ({', '.join(untested)})")
    if "libraries" in details and any(scenario.proof.libraries for scenario in history.plan.scenarios):
        missing.append("its own libraries, for which it ends too soon")
    yield Caution("command", f"Proofs that cannot apply to this command: {'; '.join(missing)}.")
    if "unit" in details:
        text = "The command printed no unit beside its figure, and this older run took it for seconds."
        yield Caution("unit", text, "inconclusive")
    if matches := details.get("matches"):
        yield Caution("matches", f"--pattern matched {matches} times in one output, and the last match was taken.")


def _about_native_preloads(history: History) -> Iterator[Caution]:
    samples = [sample for measured in history.run.rounds for sample in measured.samples if sample.scenario == NATIVE]
    if preloads := sorted({name for sample in samples if sample.evidence for name in sample.evidence.preloads}):
        yield Caution("preload", f"Native ran with {', '.join(preloads)} preloaded; unset LD_PRELOAD for a bare run.")


def _about_card(history: History, scenario: Scenario) -> Iterator[Caution]:
    cards = ((_card(measured, NATIVE), _card(measured, scenario.name)) for measured in history.run.rounds)
    pairs = [(native, own) for native, own in cards if native and own]
    if not pairs:
        return
    # A pod may be given another of its node's cards in any round.
    native, own = max(pairs, key=lambda pair: pair[0].uuid != pair[1].uuid)
    if own.uuid != native.uuid:
        yield Caution("other-card", f"{scenario.label} ran on another card than native ({own.name}, {own.uuid}).")
    if (own.multiprocessors, own.memory_bytes) != (native.multiprocessors, native.memory_bytes):
        yield Caution(
            "quota",
            f"{scenario.label} saw {_share(own)} and native {_share(native)}, so its loss may include a quota.",
        )


def _about_the_link(history: History, scenario: Scenario) -> Iterator[Caution]:
    dropped = max((probe.dropped_packets for probe in history.probes(scenario.name)), default=0)
    if dropped and scenario.link and not scenario.link.packet_loss:
        yield Caution("drops", f"The link of {scenario.label} dropped {dropped} packets that it should have carried.")


def _about_unlikely_losses(scenario: Scenario, cells: list[Cell]) -> Iterator[Caution]:
    losses = {cell.workload: cell.loss for cell in cells if cell.loss}
    differing = holm_rejections({name: loss.p_value for name, loss in losses.items() if loss.p_value is not None})
    if scenario.layer is None and differing:
        yield Caution(
            "noise",
            f"{scenario.label} has no layer, yet differs from native in {', '.join(differing)} after Holm's "
            "correction; the machine is too unsteady for these intervals.",
        )
    elif faster := [name for name in differing if losses[name].pct < 0]:
        yield Caution(
            "faster",
            f"{scenario.label} is faster than native in {', '.join(faster)}. A server can run beside a host-bound "
            "model; a layer inside the process should not win, so compare clocks and add `control`.",
        )


def _card(measured: Round, scenario: str) -> Card | None:
    return next((startup.card for startup in measured.startups.get(scenario, {}).values()), None)


def _share(card: Card) -> str:
    return f"{card.multiprocessors} SMs and {card.memory_bytes / 2**30:.1f} GiB"
