"""The card is on the server's host and the steps on the other. No host here has a card, so the agents are made up."""

import pytest

from harness import protocol
from harness.hosts.two_hosts import TwoHosts
from harness.plan.options import Options
from harness.plan.resolve import resolve
from harness.results.records import Card, Telemetry, Turn
from tests.plan.test_resolve import Machine


class Scripted:
    def __init__(self, answers):
        self._answers = answers

    def ask_all(self, requests):
        return [self._answers.get(type(request), lambda: None)() for request in requests]

    ask_in_order = ask_all

    def send(self, requests):
        return lambda: self.ask_all(requests)

    def fail_with(self, other):
        pass


def test_a_workers_turns_get_the_readings_of_the_servers_card():
    client = Scripted({protocol.TakeTurn: lambda: Turn([10_000_000, 30_000_000])})
    server = Scripted(
        {
            protocol.CheckServer: lambda: protocol.ServerState([], 1400, ["heat"]),
            protocol.WatchServersCard: lambda: protocol.CardWatch(Telemetry(temperature_c=80), watts=300),
        }
    )
    hosts = TwoHosts(client, server, None)
    plan = resolve(Options(server_host="ssh://gpu"), Machine(gpu=True))
    protocol.require(hosts, protocol.Prepare(plan, Card("H100", "uuid", 132, 80 << 30), ""))

    telemetry = protocol.ask(hosts, protocol.WatchCard("remote"))
    assert (telemetry.temperature_c, telemetry.energy_per_step_j) == (80, pytest.approx(300 * 0.02))
    turns = hosts.ask_in_order([protocol.TakeTurn("remote", 0)] * 2)
    assert [(turn.sm_clock_mhz, turn.throttle_reasons) for turn in turns] == [(None, None), (1400, ["heat"])]
