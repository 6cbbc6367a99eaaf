"""Opens the hosts that the options name, as one agent."""

import importlib.util
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from harness.errors import UsageError
from harness.hosts.capabilities import AgentCapabilities
from harness.hosts.connection import AgentConnection
from harness.hosts.kubernetes.pod_agent import PodCapabilities
from harness.hosts.local import local_agent
from harness.hosts.two_hosts import TwoHosts
from harness.plan.config import Config, read_config
from harness.plan.hosts import Host, SshSettings, parse_hosts
from harness.plan.model import Scenario
from harness.plan.options import Options
from harness.results.records import Fault, Hosts, Machine, Run
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, HostAddresses, ask, require

# Native and the worker must run the same model code.
_SHARED_LIBRARIES = ("torch", "transformers", "torch_geometric")


class Placement(NamedTuple):
    agent: Agent
    capabilities: AgentCapabilities
    # None where everything runs on this machine.
    hosts: Hosts | None


@contextmanager
def open_hosts(options: Options, scenarios: tuple[Scenario, ...], saved: Run | None = None) -> Iterator[Placement]:
    client, server = parse_hosts(options)
    config = read_config(options.config)
    hosts = Hosts(client=options.client_host, server=options.server_host)
    with ExitStack() as stack:
        agent: Agent
        if client and client.kind == "k8s":
            agent, hosts.node = _in_pods(client.name, options, scenarios, config, saved, stack)
        else:
            agent = workers = _over_ssh(client, config, stack)[0] if client else stack.enter_context(local_agent())
        if server:
            servers, hostname = _over_ssh(server, config, stack)
            agent = TwoHosts(workers, servers, _find_addresses(workers, servers, server, hostname, config))
            hosts.client_machine = require(workers, rpc.Survey())
        capabilities = PodCapabilities(agent) if options.in_pods else AgentCapabilities(agent)
        if hosts.client_machine:
            _require_same_libraries(hosts.client_machine, capabilities.machine)
        yield Placement(agent, capabilities, hosts if client or server else None)


def _in_pods(
    namespace: str,
    options: Options,
    scenarios: tuple[Scenario, ...],
    config: Config,
    saved: Run | None,
    stack: ExitStack,
) -> tuple[Agent, str | None]:
    """Also gives their node, which a run that is resumed keeps."""
    if not config.kubernetes.image:
        raise UsageError('k8s:// needs an image of this harness; add [kubernetes] and image = "..." to harness.toml')
    if importlib.util.find_spec("kubernetes") is None:
        raise UsageError(
            "k8s:// needs its client; install the harness with its extra, as in pip install '.[kubernetes]'"
        )
    from harness.hosts.kubernetes.manifest import Manifests
    from harness.hosts.kubernetes.pods import open_pods

    manifests = Manifests(config.kubernetes, scenarios, options.device != "cpu", options.interface is not None)
    node = saved.header.hosts.node if saved and saved.header.hosts else None
    proven = {name for measured in saved.rounds for name in measured.startups} if saved else set()
    pods = stack.enter_context(open_pods(namespace, manifests, node, proven))
    return pods, pods.node


def _over_ssh(host: Host, config: Config, stack: ExitStack) -> tuple[AgentConnection, str]:
    """Also gives the name or address that its alias stands for."""
    from harness.hosts.ssh.config import HostConfig
    from harness.hosts.ssh.session import ssh_agent

    resolved = HostConfig(host.name)
    return stack.enter_context(ssh_agent(resolved, _settings(host, config))), resolved.hostname


def _settings(host: Host, config: Config) -> SshSettings:
    return config.ssh.get(host.name) or config.ssh.get(host.bare_name) or SshSettings()


def _find_addresses(client: Agent, server: Agent, host: Host, hostname: str, config: Config) -> HostAddresses:
    password, chosen = secrets.token_hex(16), _settings(host, config).address
    listener = require(server, rpc.ListenOnce(password))
    # Where only a jump host knows the name, the address that SSH arrived at may still work.
    addresses = [chosen] if chosen else list(dict.fromkeys(filter(None, (hostname, listener.ssh_address))))
    found = ask(client, rpc.ConnectOnce(addresses, listener.port, password))
    if isinstance(found, Fault):
        raise UsageError(
            f"the workers cannot reach {host.name} ({found.cause}); let TCP through from their host to its "
            f'ephemeral ports, or set `address` under [ssh."{host.name}"] in harness.toml'
        )
    return found


def _require_same_libraries(client: Machine, server: Machine) -> None:
    for library in _SHARED_LIBRARIES:
        # A build for the CPU and one for CUDA differ after the plus sign.
        ours, theirs = (machine.versions.get(library, "none").partition("+")[0] for machine in (client, server))
        if ours != theirs:
            raise UsageError(
                f"the client host has {library} {ours} and the server host {theirs}, so native and the workers would "
                f"run different code; install the same version on both, as with `pip install {library}==VERSION`"
            )
