"""Reuses the tensor objects that a program has let go of. Making and freeing one is half of a shortcut's time.

Only inference tensors are reused, since autograd keeps no version, view or node for them. While an object is watched
here it cannot die, so its handle is freed by the next `collect`. One that the program has marked in any way is not
reused, and dies then.
"""

from sys import getrefcount
from typing import Any
from weakref import getweakrefcount

from harness.builtin import internals
from harness.builtin.tensor import Blueprint, RemoteTensor

# Results up to this size are not counted: a whole batch of them is little memory.
SMALL_BYTES = 32 << 10
# How much the server may allocate before it hears of the tensors that have died.
_BYTES_BETWEEN_COLLECTIONS = 8 << 20
# A tensor that outlives this many later ones is no longer watched, and dies as any other.
_MAX_SURVIVORS = 12
_MAX_BLUEPRINTS = 512

_requires_grad, _grad = (internals.TENSOR_MEMBERS[name].__get__ for name in ("requires_grad", "grad"))


def _references_when_unused() -> int:
    """As `collect` counts them, which differs between releases of Python. torch adds one while C++ holds a tensor."""
    watched = [object()]
    for each in watched:
        count = getrefcount(each)
    return count


_UNUSED = _references_when_unused()


class Spares:
    def __init__(self) -> None:
        # Shortcuts add the tensors that they return.
        self.watched: list[Any] = []
        self._room = _BYTES_BETWEEN_COLLECTIONS
        self._stocked: set[Blueprint] = set()

    def make_room(self, new_bytes: int) -> None:
        """Before a call that allocates that much."""
        self._room -= new_bytes
        if self._room < 0:
            self.collect()
            self._room -= new_bytes

    def collect(self, is_waiting: bool = False) -> None:
        """During a wait no tensor may die here, since a program's finaliser could call an operator."""
        self._room = self._room if is_waiting else _BYTES_BETWEEN_COLLECTIONS
        if not self.watched:
            return
        watched, alive, marked, stocked = self.watched[:], [], [], self._stocked
        self.watched.clear()
        with internals.without_subclass_hooks():
            for tensor in watched:
                if getrefcount(tensor) > _UNUSED:
                    alive.append(tensor)
                elif (
                    type(tensor) is RemoteTensor
                    and len(tensor.__dict__) == 1
                    and not (getweakrefcount(tensor) or _requires_grad(tensor))
                    and _grad(tensor) is None
                    # Another thread may have followed a weak reference, and dropped it, since the first count.
                    and getrefcount(tensor) == _UNUSED
                    # Assigning to `.data` can share a handle, or bring in that of a normal tensor.
                    and (blueprint := (handle := tensor._handle).blueprint).is_inference
                    and getrefcount(handle) == _UNUSED
                ):
                    handle.free(handle.number)
                    blueprint.spares.append(tensor)
                    stocked.add(blueprint)
                else:
                    marked.append(tensor)
        self.watched[:0] = alive[-_MAX_SURVIVORS:] + (marked if is_waiting else [])
        if len(stocked) > _MAX_BLUEPRINTS:
            while stocked:
                stocked.pop().spares.clear()
