import pytest
from msgspec.structs import replace

from harness.analysis.history import History
from harness.analysis.replies import Replies
from harness.plan.options import Options
from harness.results.records import Card, CellSample, Evidence, Figure, Reply, Round, Startup, Turn
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from
from tests.support.made_runs import make_run


def replies(native_rounds, own, concurrency=1, multiprocessors=132):
    """An answer is two letters: its opening and the rest."""
    options = Options(llm_server="serve {port}", scenarios="mps:local", concurrency=str(concurrency))
    plan = plan_from(options, Machine(gpu=True))
    run, name = make_run({"a": {}}), plan.workloads[0].name

    def sample(scenario, answers):
        given = [Reply(str(number), 8, 4, text[0], text) for number, text in enumerate(answers.split())]
        turn = Turn([Figure([1], name="request_latency")], replies=given)
        return CellSample(name, scenario, "serving", alone=True, turns=[turn], evidence=Evidence([], []))

    cards = {"native": 132, "mps:local": multiprocessors}
    startups = {scenario: {1: Startup(1, card=Card("H200", "a", count, 1))} for scenario, count in cards.items()}
    rounds = [
        Round(number, startups=startups, samples=[sample("native", each), sample("mps:local", own)])
        for number, each in enumerate(native_rounds, 1)
    ]
    return Replies(History(replace(run, header=replace(run.header, plan=plan), rounds=rounds)), name, plan.scenarios[1])


@pytest.mark.parametrize(
    ("native_rounds", "own", "facts", "problem"),
    [
        (["aa bb cc"], "aa bb cc", {}, None),
        (["aa bb cc"], "aa bb cX", {}, "1 of 3 greedy answers are not native's text"),
        (["aa bb cc"], "XX XX XX", {"concurrency": 8}, None),
        # Other kernels round otherwise, but do not change most answers from their start.
        (["aa bb cc"], "aX bX XX", {"multiprocessors": 66}, None),
        (["aa bb cc"], "aa XX XX", {"multiprocessors": 66}, "2 of 3 greedy answers differ"),
        (["aa bb cc", "aY bb cc"], "aa bX cc", {}, None),
        (["aa bb cc", "aa bb cc"], "aa bX cc", {}, "2 of 6 greedy answers are not native's text"),
    ],
)
def test_text_must_be_natives_unless_rounding_is_known_to_differ(native_rounds, own, facts, problem):
    found = replies(native_rounds, own, **facts).problem
    assert found.startswith(problem) if problem else found is None
