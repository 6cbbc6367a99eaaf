"""Short ways to a plan, to hosts and to a running worker, for tests that speak to an agent themselves."""

from harness.hosts.placement import open_hosts
from harness.plan.resolve import resolve, resolve_scenarios
from harness.results.records import WorkerId
from harness.rpc import requests as rpc


def plan_from(options, machine):
    return resolve(options, resolve_scenarios(options), machine)


def hosts_from(options):
    return open_hosts(options, resolve_scenarios(options))


def command_worker(scenario):
    return rpc.StartWorker(WorkerId(scenario), "harness.worker.command", ("command",))


def start_command(agent, scenario):
    rpc.require(agent, rpc.StartServer(scenario))
    rpc.require(agent, command_worker(scenario))


def one_step(scenario):
    return rpc.TakeTurn(WorkerId(scenario))
