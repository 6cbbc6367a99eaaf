"""Whether an LLM server did the same work as natively: as many tokens and, for one request at a time, the same text."""

from collections import defaultdict
from collections.abc import Iterator

from harness.analysis.history import History
from harness.plan.model import NATIVE, Scenario
from harness.results.records import Reply


class Replies:
    """A scenario's, beside the native ones to the same prompts."""

    def __init__(self, history: History, workload: str, scenario: Scenario) -> None:
        # Tenants that are together natively have had the same requests as those under a product.
        bare = [each.name for each in history.plan.scenarios if not each.layer] if scenario.layer else [NATIVE]
        self._native: dict[str, list[Reply]] = defaultdict(list)
        for reply, _ in (each for name in bare for each in _replies(history, workload, name)):
            self._native[reply.request].append(reply)
        self._pairs = [each for each in _replies(history, workload, scenario.name) if each[0].request in self._native]
        self._alone = [reply for reply, is_alone in self._pairs if is_alone]
        self.compared, self.differing = len(self._alone), self._count_differing("text")
        self.excuse = self._why_rounding_differs(history, scenario) if self.differing else None

    @property
    def problem(self) -> str | None:
        for reply, _ in self._pairs:
            natively = self._native[reply.request]
            if _counts(reply) not in map(_counts, natively):
                return f"a request had {_counts(reply)}, and natively {_counts(natively[0])}"
        # One token that rounding has changed changes all that follow, but seldom comes at the very start.
        if self.excuse and 2 * (early := self._count_differing("opening")) > self.compared:
            return f"{early} of {self.compared} greedy answers differ from native's from their first words"
        if self.differing and not self.excuse:
            return f"{self.differing} of {self.compared} greedy answers are not native's text"
        return None

    def _count_differing(self, part: str) -> int:
        return sum(
            all(getattr(reply, part) != getattr(each, part) for each in self._native[reply.request])
            for reply in self._alone
        )

    def _why_rounding_differs(self, history: History, scenario: Scenario) -> str | None:
        if any(len({each.text for each in self._native[reply.request]}) > 1 for reply in self._alone):
            return "native's own answers differ from one start to the next"
        own, native = (
            {each.card.multiprocessors for each in history.startups(name) if each.card}
            for name in (scenario.name, NATIVE)
        )
        if own and native and own != native:
            return "it has another number of SMs, and so runs other kernels"
        return "libraries choose other kernels for a device that they do not know" if scenario.has_own_device else None


def _replies(history: History, workload: str, scenario: str) -> Iterator[tuple[Reply, bool]]:
    """With whether it had the server to itself. In a batch, a request's text depends on the others."""
    is_alone = history.workloads[workload].concurrency == 1
    for sample in history.everything(workload, scenario):
        yield from ((reply, True) for reply in (sample.loaded.replies if sample.loaded else ()))
        yield from ((reply, is_alone) for turn in sample.turns for reply in turn.replies)


def _counts(reply: Reply) -> str:
    return f"{reply.prompt_tokens} tokens in and {reply.output_tokens} out"
