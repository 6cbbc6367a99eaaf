"""Python imports this as it starts, so the product's modules reach a program and all its Python children.

It runs in the user's own Python, which need not have the harness.
"""

import importlib
import os
import sys
from contextlib import suppress
from pathlib import Path

# Python reserves the others for debuggers, coverage and profilers.
_MONITORING_TOOL = 4


def _leave_mark(name: str) -> None:
    Path(os.environ["HARNESS_MARKS"], name).touch()


def _import_product(names: "list[str]") -> None:
    try:
        for name in names:
            importlib.import_module(name)
    except Exception as error:
        # Python would print this and run the program without the product.
        print(f"{sys.executable} cannot import {name}: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
    _leave_mark("imported")


def _watch_for_a_tensor(names: "list[str]", device_type: str) -> None:
    """Until the product's own code is first given a tensor of its device. After that it costs nothing."""
    monitoring, tensor = sys.monitoring, sys.modules["torch"].Tensor
    files = {name: Path(sys.modules[name].__file__ or "") for name in names}
    places = tuple(str(file.parent if sys.modules[name].__package__ else file) for name, file in files.items())

    def on_call(code: object, offset: int) -> object:
        frame = sys._getframe(1)
        if not frame.f_code.co_filename.startswith(places):
            return monitoring.DISABLE
        given = [each for value in frame.f_locals.values() for each in (value if type(value) is tuple else [value])]
        with suppress(Exception):  # A tensor may be only half made.
            if any(isinstance(each, tensor) and each.device.type == device_type for each in given):
                monitoring.set_events(_MONITORING_TOOL, 0)
                _leave_mark("computed")
        return None

    monitoring.use_tool_id(_MONITORING_TOOL, "vgpu-harness")
    monitoring.register_callback(_MONITORING_TOOL, monitoring.events.PY_START, on_call)
    monitoring.set_events(_MONITORING_TOOL, monitoring.events.PY_START)


def _run_the_shadowed_one() -> None:
    sys.path.remove(str(Path(__file__).parent))
    own = sys.modules.pop(__name__)
    with suppress(ImportError):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


# That helper of multiprocessing computes nothing, and would take seconds to import torch.
if __name__ == "sitecustomize" and "multiprocessing.resource_tracker" not in str(getattr(sys, "orig_argv", "")):
    _run_the_shadowed_one()
    _names, _device_type = os.environ["HARNESS_IMPORTS"].split(), os.environ["HARNESS_DEVICE"].partition(":")[0]
    _import_product(_names)
    if _device_type not in ("cuda", "cpu") and "torch" in sys.modules and hasattr(sys, "monitoring"):
        _watch_for_a_tensor(_names, _device_type)
