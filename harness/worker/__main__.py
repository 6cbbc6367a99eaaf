import importlib
from typing import TYPE_CHECKING

from harness import protocol
from harness.serving import serve_parent

if TYPE_CHECKING:
    from harness.worker.runner import Runner


class _Worker:
    """Imports torch late, because a product's modules must come first."""

    _runner: "Runner"

    def handle(self, request: protocol.WorkerRequest) -> object:
        match request:
            case protocol.CheckDevice(device):
                from harness.worker.devices import check_device

                return check_device(device)
            case protocol.Configure():
                for module in request.imports:
                    importlib.import_module(module)
                from harness.worker.runner import Runner

                self._runner = Runner(request)
                return self._runner.card
            case protocol.Load():
                return self._runner.load(request.workload)
            case protocol.TakeTurn():
                return self._runner.turn(request.seconds, request.warm_up_s)
            case protocol.GiveEvidence():
                return self._runner.evidence()
            case protocol.Unload():
                self._runner.unload()
                return None


if __name__ == "__main__":
    serve_parent(protocol.WorkerRequest, _Worker().handle)
