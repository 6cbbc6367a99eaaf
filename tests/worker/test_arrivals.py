"""A queue of requests, on a made-up clock."""

from statistics import fmean
from types import SimpleNamespace

import pytest

from harness.worker import arrivals

STEP_NS = 10_000_000


@pytest.fixture
def step(monkeypatch):
    now = SimpleNamespace(ns=0)

    def advance(nanoseconds):
        now.ns += nanoseconds

    monkeypatch.setattr(arrivals, "time", SimpleNamespace(perf_counter_ns=lambda: now.ns))
    monkeypatch.setattr(arrivals, "_wait_until", lambda due_ns: advance(max(due_ns - now.ns, 0)))
    return lambda: advance(STEP_NS)


@pytest.mark.parametrize("load", [0.2, 0.5, 0.8])
def test_latency_is_that_of_queueing_theory(step, load):
    served = arrivals.Arrivals(100 * load, "seed").serve(step, 1000, 1, "timed")
    # Pollaczek and Khinchine's formula, for steps of one length.
    assert fmean(served.latency_ns) / STEP_NS == pytest.approx(1 + load / (2 * (1 - load)), rel=0.04)
    assert served.per_s == pytest.approx(100 * load, rel=0.02)


def test_the_timed_requests_do_not_depend_on_the_warm_up_but_meet_its_queue(step):
    def timed(seed, warm_up_s, per_s=90):
        queue = arrivals.Arrivals(per_s, seed)
        queue.serve(step, warm_up_s, 0, "untimed")
        return queue.serve(step, 5, 1, "timed").latency_ns

    assert len(timed("a", 0)) == len(timed("a", 7)) != len(timed("b", 0))
    assert timed("a", 10, per_s=150)[0] > 100 * STEP_NS


def test_a_queue_that_only_grows_ends_and_gives_the_rate_that_was_served(step):
    served = arrivals.Arrivals(10_000, "seed").serve(step, 1, 1, "timed")
    assert len(served.step_ns) == pytest.approx(200, abs=2)
    assert served.per_s == pytest.approx(100, rel=0.01)
