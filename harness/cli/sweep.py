import inspect
from typing import Annotated, Any

import typer

from harness.cli.compare import compare
from harness.cli.flags import text
from harness.cli.measuring import measure_and_print

_DEFAULT_RTTS = "0,0.6ms,2ms,10ms"


def sweep(
    context: typer.Context,
    rtt: Annotated[str | None, text("A,B", f"The RTTs to add. Default: {_DEFAULT_RTTS}.")] = None,
    max_loss: Annotated[str | None, text("PCT", "The loss that you can accept. Default: 10%.")] = None,
    **flags_of_compare: Any,
) -> None:
    """Fit step time against RTT, and say how far away the GPU may be.

    --vgpu may list several products. --scenarios adds columns that the fit leaves out and then predicts.
    """
    resuming = context.params["resume"]
    measure_and_print(context.params | {"rtt": _DEFAULT_RTTS if rtt is None and not resuming else rtt})


# Typer reads flags from the signature.
vars(sweep)["__signature__"] = inspect.Signature(
    [
        *list(inspect.signature(sweep).parameters.values())[:-1],
        *list(inspect.signature(compare).parameters.values())[1:],
    ]
)
sweep.__annotations__ |= compare.__annotations__
