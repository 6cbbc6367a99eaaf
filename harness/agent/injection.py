"""In a pod whose layer the cluster has put in: where its server is, and whether the layer is there at all."""

import os
import socket

import psutil

from harness.plan.model import Network, Proof
from harness.results.records import Fault
from harness.serving import FaultError
from harness.worker.libraries import found_among, mapped_files

_NO_EFFECT = "so the pod's settings had no effect; check that the product is installed in the cluster"


def network_to(port: int) -> Network:
    """While a worker is up. The product picks its server's address, and only its connection shows it."""
    for connection in psutil.net_connections("tcp"):
        if connection.status == psutil.CONN_ESTABLISHED and connection.raddr and connection.raddr.port == port:
            own, server = (end.ip.removeprefix("::ffff:") for end in (connection.laddr, connection.raddr) if end)
            if ":" in server:
                raise FaultError(Fault("unsupported", f"its server is at {server}, and only IPv4 can be delayed"))
            return Network("netem", _interface_with(own), (server, port))
    raise FaultError(Fault("bypassed", f"the worker made no connection to port {port}, {_NO_EFFECT}"))


def explain_failed_start(fault: Fault, proof: Proof) -> Fault:
    """Such a pod has no card but through the layer. A layer is preloaded in all its processes, and so in this one."""
    mapped = found_among(proof.libraries, mapped_files(os.getpid()))
    for library in (library for library in proof.libraries if library not in mapped):
        return Fault("bypassed", f"the worker did not start ({fault.cause}) and {library} is not loaded, {_NO_EFFECT}")
    return fault


def _interface_with(address: str) -> str:
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, own in interfaces if (socket.AF_INET, address) in [each[:2] for each in own])
