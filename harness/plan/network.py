"""Chooses how the link is made."""

import re
from collections.abc import Callable
from typing import get_args

from harness.errors import UsageError
from harness.plan.model import Link, Network, Scenario, Shaper

# netem holds a rate as 32 bits of bytes a second.
NETEM_MAX_BITS_PER_S = 8 * (2**32 - 1)


def parse_server(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+):([0-9]{1,5})", text)
    if match is None or not 0 < int(match[2]) < 65536:
        raise UsageError(f"--server {text!r} is not HOST:PORT; write it like 127.0.0.1:14833, with a name or IPv4")
    return match[1], int(match[2])


def choose_network(
    scenarios: tuple[Scenario, ...],
    asked: Shaper | None,
    interface: str | None,
    server: tuple[str, int] | None,
    problem_with: Callable[[Network], str | None],
    has_server_host: bool = False,
) -> Network | None:
    """The first shaper that honours every scenario and works on the machine."""
    for scenario in (scenario for scenario in scenarios if scenario.mode.picks_its_address):
        if asked not in (None, "netem") or server or interface:
            raise UsageError(f"{scenario.name} uses netem in its own pod; leave out --shaper, --server and --interface")
        if refusal := _refusal(Network("netem", "the pod's"), scenario, has_server_host):
            raise UsageError(f"cannot shape the link in a pod: {refusal}")
    served = [scenario for scenario in scenarios if scenario.uses_network and not scenario.mode.picks_its_address]
    flag = "--interface" if interface else "--server" if server else "--server-host" if has_server_host else None
    if flag and not any(scenario.link for scenario in served):
        raise UsageError(f"{flag} needs a scenario with a remote server; add one, such as cross-az")
    if not served:
        return None
    if interface and interface != "lo" and not server:
        raise UsageError(f"a server that the harness starts is on lo, not {interface}; add --server HOST:PORT")
    # Namespaces cannot reach a server outside them.
    possible: tuple[Shaper, ...] = ("netem",) if interface else ("relay",) if flag else get_args(Shaper)
    if asked and asked not in possible:
        raise UsageError(f"{flag} needs {possible[0]}; leave out --shaper")
    problems = []
    for network in (Network(shaper, interface, server) for shaper in ((asked,) if asked else possible)):
        refusals = filter(None, (_refusal(network, scenario, has_server_host) for scenario in served))
        problem = next(refusals, None) or problem_with(network)
        if problem is None:
            return network
        problems.append(f"{network.shaper}: {problem}")
    raise UsageError(f"cannot shape the link. {'. '.join(problems)}")


def _refusal(network: Network, scenario: Scenario, has_server_host: bool) -> str | None:
    link = scenario.link or Link()
    if network.shaper == "relay" and link.packet_loss:
        return f"it forwards a TCP stream and cannot lose the packets of {scenario.name}; use netem or tun"
    # A server host makes that namespace, whatever the shaper.
    if scenario.mode.binds_all and (network.shaper == "relay" or network.interface) and not has_server_host:
        return (
            f"the server of {scenario.name} listens everywhere, so it is started only in a private namespace; "
            "use netem or tun without --interface"
        )
    if network.shaper == "netem" and (link.bits_per_s or 0) > NETEM_MAX_BITS_PER_S:
        return f"the rate of {scenario.name} is over 34gbit; lower it or leave it out"
    if network.interface and link.packet_loss:
        return f"an interface's offloads would lose whole bursts, not the packets of {scenario.name}; drop packet_loss"
    return None
