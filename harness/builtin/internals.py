"""Every private name of torch that the built-in product uses. A release that moves one breaks only this file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import saved_tensors_hooks
from torch.jit._builtins import _register_builtin
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_C: Any = torch._C

add_python_device: Callable[[str, object], None] = _setup_privateuseone_for_python_backend
attention_kernel: Callable[..., int] = torch._fused_sdp_choice
make_wrapper: Any = torch.Tensor._make_wrapper_subclass


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise its first use imports the compiler, which takes a second.


set_conj, set_neg = _C._set_conj, _C._set_neg
# The methods and properties that are written in C++.
TENSOR_MEMBERS: dict[str, Any] = dict(vars(_C.TensorBase))
version_of: Callable[[torch.Tensor], int] = TENSOR_MEMBERS["_version"].__get__

# Context managers. The first takes True or False.
inference_mode = _C._InferenceMode
without_subclass_hooks = _C.DisableTorchFunctionSubclass

subclass_hooks_are_on, has_function_mode = _C._is_torch_function_enabled, _C._is_torch_function_mode_enabled
dispatch_modes, is_tracing = _C._len_torch_dispatch_stack, _C._is_tracing
is_transforming = _C._are_functorch_transforms_active
_IMPLICIT, _EXPLICIT = _C.DispatchKey.CompositeImplicitAutograd, _C.DispatchKey.CompositeExplicitAutograd

# The body of `is_watched`, for generated code, and the names that it uses.
IS_WATCHED = "dispatch_modes() or is_tracing() or is_transforming() or forward_ad._current_level >= 0"
IS_WATCHED_NAMES = {
    "dispatch_modes": dispatch_modes,
    "is_tracing": is_tracing,
    "is_transforming": is_transforming,
    "forward_ad": forward_ad,
}


def is_watched() -> bool:
    """A mode, a tracer or a transform has to see each operator."""
    return bool(dispatch_modes() or is_tracing() or is_transforming() or forward_ad._current_level >= 0)


class KernelsOnly:
    """Skips autograd as inference mode does, but makes normal tensors, which a later call can differentiate.

    Inside the client's process it also keeps the client's autocast for the host from reaching the device.
    """

    def __enter__(self) -> None:
        # On leaving, the first restores all that is changed here.
        self._outer = inference_mode(False)
        self._outer.__enter__()
        self._inner = _C._ExcludeDispatchKeyGuard(_SKIPPED_KEYS)
        self._inner.__enter__()
        _C._set_grad_enabled(False)

    def __exit__(self, *error: object) -> None:
        self._inner.__exit__(*error)
        self._outer.__exit__(*error)


def _skipped_keys() -> Any:
    with _C._AutoDispatchBelowADInplaceOrView(), _C._DisableAutocast():
        return _C._dispatch_tls_local_exclude_set()


_SKIPPED_KEYS = _skipped_keys()


@contextmanager
def own_autograd() -> Iterator[None]:
    """Within `KernelsOnly`. Inside the client's process, it keeps the client's hooks from the saved tensors."""
    hooks = saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved) if has_saving_hooks() else nullcontext()
    with inference_mode(False), hooks:
        yield


def has_saving_hooks() -> bool:
    return _C._autograd._top_saved_tensors_default_hooks(True) is not None


def quick_apply(node: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Its `apply` without the part in Python, which only transforms need."""
    apply: Callable[..., Any] = vars(_C._FunctionBase)["apply"].__get__(None, node)
    return apply


def has_forward_gradients() -> bool:
    return bool(forward_ad._current_level >= 0)


def operator_names() -> list[str]:
    return list(_C._dispatch_get_all_op_names())


def aten_schemas(dispatch_key: str) -> Iterator[tuple[str, Any]]:
    """Of the operators that have a kernel for that key, by name."""
    for name in _C._dispatch_get_registrations_for_dispatch_key(dispatch_key):
        if name.startswith("aten::"):
            base, _, overload = name.partition(".")
            yield name, _C._get_schema(base, overload)


def schema_of(overload: Any) -> Any:
    return overload._schema


def function_of(overload: Any) -> Callable[..., Any]:
    """Without its wrapper in Python."""
    function: Callable[..., Any] = overload._op
    return function


def bindings_named(name: str) -> list[Callable[..., Any]]:
    """The functions and methods of that name that are written in C++."""
    places = (_C._nn, _C._VariableFunctions, _C.TensorBase)
    return [found for place in places if callable(found := getattr(place, name, None))]


def is_composite(overload: Any) -> bool:
    return bool(overload.has_kernel_for_dispatch_key(_IMPLICIT))


def decompose(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a composite operator as the operators that it is made of."""
    return overload._op_dk(_IMPLICIT, *args, **kwargs)


def run_generic_kernel(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The one that serves every device."""
    return overload._op_dk(_EXPLICIT, *args, **kwargs)


def storage_id(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def storage_users(tensor: torch.Tensor) -> int:
    return int(_C._storage_Use_Count(storage_id(tensor)))


def replace_hook_test(test: Callable[[Any], bool]) -> None:
    """It is what nn's transformer layers ask before they take their fast path, in TorchScript too."""
    torch.overrides.has_torch_function = test  # type: ignore[assignment]
    _register_builtin(test, "aten::has_torch_function")


def replace_hook_caller(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """It is how the functions and methods that torch has written in Python reach `__torch_function__`."""
    caller = wrap(torch.overrides.handle_torch_function)
    for module in (torch.nn.functional, torch.functional, torch._tensor):
        vars(module)["handle_torch_function"] = caller


def replace_list_writers(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    for name in [each for each in vars(torch) if each.startswith("_foreach_") and each.endswith("_")]:
        setattr(torch, name, wrap(getattr(torch, name)))


def hidden_from_compiler(function: Callable[..., Any]) -> Callable[..., Any]:
    """As torch.compiler.disable, which would import the compiler and wrap every call."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    vars(function)["_torchdynamo_disable"] = True
    return function
