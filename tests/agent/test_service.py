from harness.hosts.local import local_agent
from harness.plan.model import Network
from harness.results.records import Fault, Machine
from harness.rpc import requests as rpc


def test_requests_in_order_end_with_the_first_fault_and_those_together_do_not():
    requests = [rpc.Survey(), rpc.CheckNetwork(Network("netem", interface="none-such")), rpc.Survey()]
    with local_agent() as agent:
        assert list(map(type, agent.ask_all(requests, in_order=True))) == [Machine, Fault]
        assert list(map(type, agent.ask_all(requests))) == [Machine, Fault, Machine]
