import gc
import importlib
from typing import TYPE_CHECKING

from harness import protocol
from harness.plan.model import Command, HubModel
from harness.serving import serve_parent

if TYPE_CHECKING:
    from harness.worker.command import CommandRunner
    from harness.worker.runner import Runner


class _Worker:
    """Imports torch late, because a product's modules must come first."""

    _runner: "Runner | CommandRunner"

    def handle(self, request: protocol.WorkerRequest) -> object:
        match request:
            case protocol.CheckDevice(device):
                from harness.worker.devices import check_device

                return check_device(device)
            case protocol.CheckWorkload(workload):
                from harness.worker.workloads.hub import fetch

                assert isinstance(workload.source, HubModel)
                fetch(workload.source)
                return None
            case protocol.Configure() if isinstance(request.workloads[0].source, Command):
                from harness.worker.command import CommandRunner

                self._runner = CommandRunner(request, request.workloads[0].source)
                return None
            case protocol.Configure():
                # Collecting while importing takes a quarter of start-up and frees nothing. Runner switches it back on.
                gc.disable()
                for module in request.imports:
                    importlib.import_module(module)
                from harness.worker.runner import Runner

                self._runner = Runner(request)
                return self._runner.card
            case protocol.Load():
                return self._runner.load(request.workload)
            case protocol.TakeTurn():
                return self._runner.turn(request)
            case protocol.GiveEvidence():
                return self._runner.evidence()
            case protocol.Unload():
                self._runner.unload()
                return None


if __name__ == "__main__":
    serve_parent(protocol.WorkerRequest, _Worker().handle)
