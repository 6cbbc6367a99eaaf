import gc
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from harness.plan.model import HubModel
from harness.rpc import requests as rpc
from harness.rpc.child import serve_parent

if TYPE_CHECKING:
    from harness.worker.runner import Runner

_Requests = rpc.Configure | rpc.CheckDevice | rpc.CheckWorkload | rpc.PassedOn


class _Worker:
    """Imports torch late, because a product's modules must come first."""

    _runner: "Runner"
    _is_busy = False

    def meanwhile(self, has_request: Callable[[float], bool]) -> None:
        if self._is_busy:
            self._runner.step_until(has_request)

    def handle(self, request: _Requests) -> object:
        match request:
            case rpc.CheckDevice(device):
                from harness.worker.devices import check_device

                return check_device(device)
            case rpc.CheckWorkload(workload):
                from harness.workloads.hub import fetch

                assert isinstance(workload.source, HubModel)
                return fetch(workload.source)
            case rpc.Configure():
                # Collecting while importing takes a quarter of start-up and frees nothing. Runner switches it back on.
                gc.disable()
                for module in request.imports:
                    importlib.import_module(module)
                from harness.worker.runner import Runner

                self._runner = Runner(request)
                return self._runner.card
            case rpc.Load():
                return self._runner.load(request.workload)
            case rpc.TakeTurn():
                return self._runner.turn(request)
            case rpc.KeepBusy():
                self._runner.begin_steps(request)
                self._is_busy = True
                return None
            case rpc.Rest():
                self._is_busy = False
                self._runner.end_steps()
                return None
            case rpc.Allocate():
                self._runner.allocate(request.byte_count)
                return None
            case rpc.GiveEvidence():
                return self._runner.evidence()
            case rpc.Unload():
                self._runner.unload()
                return None


if __name__ == "__main__":
    worker = _Worker()
    serve_parent(_Requests, worker.handle, worker.meanwhile)
