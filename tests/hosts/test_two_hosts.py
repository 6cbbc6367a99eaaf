"""The card is on the server's host and the steps on the other. No host here has a card, so the agents are made up."""

from harness.hosts.two_hosts import TwoHosts
from harness.plan.options import Options
from harness.results.records import Card, Figure, Telemetry, Turn
from harness.rpc import requests as rpc
from tests.plan.test_resolve import Machine
from tests.support.agents import one_step, plan_from


class Scripted:
    def __init__(self, answers):
        self._answers = answers

    def ask_all(self, requests, in_order=False):
        return [self._answers.get(type(request), lambda: None)() for request in requests]

    def send(self, requests):
        return lambda: self.ask_all(requests)

    def fail_with(self, other):
        pass


def test_a_workers_turns_get_the_readings_of_the_servers_card():
    client = Scripted({rpc.TakeTurn: lambda: Turn([Figure([10_000_000, 30_000_000])])})
    watched = Telemetry(temperature_c=80), 300
    server = Scripted({rpc.CheckServer: lambda: ([], ["heat"]), rpc.WatchCard: lambda: watched})
    hosts = TwoHosts(client, server, None)
    plan = plan_from(Options(server_host="ssh://gpu"), Machine(gpu=True))
    rpc.require(hosts, rpc.Prepare(plan, Card("H100", "uuid", 132, 80 << 30), ""))

    turn, seen = hosts.ask_all([one_step("remote"), rpc.WatchCard("remote", 0.25, 0.45)])
    assert (turn.mean_step_s, seen) == (0.02, watched)
    turns = hosts.ask_all([one_step("remote")] * 2, in_order=True)
    assert [turn.throttle_reasons for turn in turns] == [None, ["heat"]]
