from harness import protocol
from harness.hosts.local import local_agent
from harness.plan.model import Network
from harness.results.records import Fault, Machine


def test_requests_in_order_end_with_the_first_fault_and_those_together_do_not():
    requests = [protocol.Survey(), protocol.CheckNetwork(Network("netem", interface="none-such")), protocol.Survey()]
    with local_agent() as agent:
        assert list(map(type, agent.ask_in_order(requests))) == [Machine, Fault]
        assert list(map(type, agent.ask_all(requests))) == [Machine, Fault, Machine]
