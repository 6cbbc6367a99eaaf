"""Which operators the server runs, and which of them the client must wait for."""

import copy
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from harness.builtin import attention, internals
from harness.builtin.values import UnsupportedError
from harness.worker.switches import read_matmul_settings, read_settings

# They read or write files, print, or change the process's own state.
_NOT_ONLY_TENSORS = re.compile(r"aten::(from_file|_print|_cufft_\w+|record_stream|_backward|set_data|_test_\w+)(\..*)?")
_OPAQUE_TYPES = re.compile(r"Storage|Stream|Dimname|Any|__torch__")

# Operators whose result's shape depends on values, but which lack torch's tag for that.
_UNTAGGED_DYNAMIC = re.compile(
    r"aten::(where|narrow\.Tensor|tensor_split\.tensor_indices_or_sections|repeat_interleave\.\w*Tensor\w*"
    r"|(nonzero|nonzero_numpy|_?unique\w*|masked_select|bincount|_pack_padded_sequence|_pad_packed_sequence"
    r"|_ctc_loss|_embedding_bag\w*|embedding_bag|segment_reduce)(\..*)?)"
)
# Natively these wait for the device too, and programs catch the errors that they raise.
_CHECKS_VALUES = re.compile(r"aten::(_?linalg_(?!\w*norm|matmul|cross|vecdot|diagonal)\w+|cholesky\w*|inverse)(\..*)?")
_FILLS = re.compile(r"aten::(fill_?|full|full_like|new_full|scalar_tensor|masked_fill_?|_foreach_\w+)(\..*)?")

# Reading every switch takes a microsecond, so the commonest operators read only those that they depend on.
_ONLY_DEFAULT_DTYPE = re.compile(
    r"aten::((native_)?layer_norm|dropout|gelu|cat|embedding|softmax|mean|sum|arange|(new_)?(ones|zeros|full)|_to_copy"
    r"|_unsafe_view|index_select)(\..*)?"
)
_MATRIX_PRODUCTS = re.compile(r"aten::(linear|matmul|addmm|b?mm)")
SWITCH_READERS: tuple[Callable[[], object], ...] = (torch.get_default_dtype, read_matmul_settings, read_settings)

# Results that are on the host even when the operands are not, by position.
HOST_RESULTS = {"aten::_pack_padded_sequence": 1, "aten::_pad_packed_sequence": 1}


class Operator:
    def __init__(self, overload: Any) -> None:
        schema = internals.schema_of(overload)
        self.overload, self.function = overload, internals.function_of(overload)
        self.name: str = overload.name()
        self.is_view: bool = overload.is_view
        # Towards a full batch. A view launches nothing.
        self.weight = 0.25 if self.is_view else 1.0
        # Its result is one new tensor, whose shape can depend on values.
        self.selects = self.name in ("aten::index.Tensor", "aten::nonzero", "aten::masked_select")
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        # Where no float can change the result's shape, one signature serves every value.
        self.floats_are_operands = torch.Tag.pointwise in overload.tags or bool(_FILLS.fullmatch(self.name))
        self._written = [
            (position, argument.name)
            for position, argument in enumerate(schema.arguments)
            if argument.alias_info is not None and argument.alias_info.is_write
        ]
        self.writes = bool(self._written)
        self.read_switches: Callable[[], object] = read_settings
        if self.is_view or torch.Tag.pointwise in overload.tags or _ONLY_DEFAULT_DTYPE.fullmatch(self.name):
            self.read_switches = torch.get_default_dtype
        elif _MATRIX_PRODUCTS.fullmatch(self.name):
            self.read_switches = read_matmul_settings
        # The layout of its result is known to follow from its signature, so checking it twice is enough.
        self.is_predictable = self.read_switches is not read_settings and not self.is_view
        self._must_wait = bool(
            {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(overload.tags)
            or _UNTAGGED_DYNAMIC.fullmatch(self.name)
            or _CHECKS_VALUES.fullmatch(self.name)
            or not (schema.returns or self._written)
        )

    def must_wait(self, args: Sequence[Any]) -> bool:
        if self.name == "aten::index.Tensor":
            return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
        return self._must_wait

    def written(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        """The tensors that this call changes in place."""
        tensors: list[Any] = []
        for position, name in self._written:
            value = args[position] if position < len(args) else kwargs.get(name)
            tensors += value if isinstance(value, list | tuple) else [value]
        return [tensor for tensor in tensors if isinstance(tensor, torch.Tensor)]


@functools.cache
def find_operator(name: str) -> Operator:
    """The ATen operator of that name, provided that it touches nothing but tensors."""
    if name in attention.FUNCTIONS:
        operator = copy.copy(find_operator("aten::scaled_dot_product_attention"))
        operator.name, operator.function = name, attention.FUNCTIONS[name]
        return operator
    if name not in _registered() or not name.startswith("aten::") or _NOT_ONLY_TENSORS.fullmatch(name):
        raise UnsupportedError(f"the operator {name}: it runs only ATen's operators on tensors")
    packet, _, overload_name = name.removeprefix("aten::").partition(".")
    overload = getattr(getattr(torch.ops.aten, packet), overload_name or "default")
    schema = str(internals.schema_of(overload))
    if "Tensor" not in schema or _OPAQUE_TYPES.search(schema.partition("(")[2]):
        raise UnsupportedError(f"the operator {name}: it works on more than tensors")
    return Operator(overload)


@functools.cache
def _registered() -> frozenset[str]:
    return frozenset(internals.operator_names())
