"""Writes a shortcut as a Python function with no loop in it. This runs only in the client.

The source holds no value from the call, only names that a closure fills, so calls of one form share their code.
"""

import functools
from collections.abc import Callable
from types import NoneType
from typing import Any

import torch

from harness.builtin import internals
from harness.builtin.client import Client
from harness.builtin.recording import Recipe
from harness.builtin.spares import SMALL_BYTES
from harness.builtin.tensor import Blueprint, RemoteTensor

# It takes a call's `args` and `kwargs`. Unless they are like those it was made for, it does nothing and gives MISS.
# Gradients must be off.
Shortcut = Callable[[tuple[Any, ...], dict[str, Any] | None], Any]
MISS = object()


class ShortcutWriter:
    def __init__(self, client: Client) -> None:
        session = client.session
        self._client = client
        self._names = internals.IS_WATCHED_NAMES | {
            "MISS": MISS,
            "RemoteTensor": RemoteTensor,
            "is_inference": torch.is_inference_mode_enabled,
            "increment_version": torch.autograd.graph.increment_version,
            "session": session,
            "enqueue": session.enqueue,
            "watch": session.spares.watched.append,
            "make_room": session.spares.make_room,
            "select": client.select,
        }
        self._compile = functools.lru_cache(maxsize=2048)(self._compile_anew)

    def write(self, recipe: Recipe, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcut:
        source = _Source()
        source.match_arguments(args, kwargs)
        source.match_state(recipe, self._client.configured)
        source.send(recipe)
        return self._compile(len(source.values), "\n        ".join(source.lines))(*source.values)

    def _compile_anew(self, count: int, body: str) -> Callable[..., Shortcut]:
        parameters = ", ".join(f"c{index}" for index in range(count))
        text = f"def bind({parameters}):\n    def shortcut(args, kwargs):\n        {body}\n    return shortcut"
        made: dict[str, Callable[..., Shortcut]] = {}
        exec(compile(text, "<shortcut>", "exec"), self._names, made)
        return made["bind"]


class _Source:
    """Its names: c for a value in the closure, v for a part of the arguments, h for a handle and r for a result."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.values: list[Any] = []
        self._tensors: list[tuple[str, RemoteTensor]] = []
        self._parts = 0

    def match_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        has_other_kwargs = f"not kwargs or len(kwargs) != {len(kwargs)}" if kwargs else "kwargs"
        self._miss_if(f"len(args) != {len(args)} or {has_other_kwargs}")
        self._match_items("args", args)
        for keyword, value in kwargs.items():
            self._match_items(f"(kwargs.get({self._hold(keyword)}, MISS),)", [value])
        # A recording cannot tell which of its two places a tensor was taken from, and a function may ask `a is b`.
        first_places: dict[int, int] = {}
        alike: dict[Blueprint, list[str]] = {}
        for place, (_, tensor) in enumerate(self._tensors):
            if (first := first_places.setdefault(tensor._handle.number, place)) < place:
                self._miss_if(f"h{place} is not h{first}")
            else:
                alike.setdefault(tensor._handle.blueprint, []).append(f"h{place}")
        for handles in alike.values():
            if len(handles) == 2:
                self._miss_if(" is ".join(handles))
            elif len(handles) > 2:
                self._miss_if(f"len({{{', '.join(f'{each}.number' for each in handles)}}}) < {len(handles)}")

    def match_state(self, recipe: Recipe, configured: dict[Callable[[], object], object]) -> None:
        mode = "not is_inference()" if torch.is_inference_mode_enabled() else "is_inference()"
        self._miss_if(f"{mode} or {internals.IS_WATCHED}")
        if read := recipe.read_switches:
            self._miss_if(f"{self._hold(read)}() != {self._hold(configured[read])}")
        for (name, _), wanted in zip(self._tensors, recipe.gradients or (), strict=False):
            self._miss_if(f"{name}.requires_grad is not {wanted}")

    def send(self, recipe: Recipe) -> None:
        add, hold = self.lines.append, self._hold
        places = [f"h{place}.number" for place in range(len(self._tensors))] + list(map(hold, recipe.constants))
        given = len(places)
        steps = [step for step in recipe.steps if step.signature.outcome]
        if (size := sum(step.signature.outcome.new_bytes for step in steps if step.signature.outcome)) > SMALL_BYTES:
            add(f"make_room({hold(size)})")
        if steps:
            add("first = session.next_handle")
            add(f"session.next_handle = first + {sum(step.new_handles for step in steps)}")
        for step in steps:
            made, operands = len(places) - given, "".join(f", {places[place]}" for place in step.places)
            add(f"enqueue(({hold(step.signature.number)}, {_handle(made)}{operands}))")
            places += map(_handle, range(made, made + step.new_handles))
        frees = [
            f"enqueue({places[place]})" for place in range(given, len(places)) if place not in dict(recipe.outputs)
        ]
        if recipe.written:
            add(f"increment_version([{', '.join(self._tensors[place][0] for place in recipe.written)}])")
        if len(steps) < len(recipe.steps):
            last = recipe.steps[-1]
            add(f"try: return select({hold(last.signature)}, [{', '.join(places[place] for place in last.places)}])")
            add(f"finally: {'; '.join(frees) or 'pass'}")
            return
        self.lines += frees
        results = [self._result(place, blueprint, places) for place, blueprint in recipe.outputs]
        if steps:
            add(f"session.room = room = session.room - {sum(step.weight for step in steps)}")
            add("if room <= 0: session.send_batch()")
        if recipe.result_type in (RemoteTensor, NoneType):
            add(f"return {''.join(results)}")
        else:
            add(f"return {hold(recipe.result_type)}([{', '.join(results)}])")

    def _result(self, place: int | None, blueprint: Blueprint | None, places: list[str]) -> str:
        if place is None or blueprint is None:
            return "None" if place is None else self._tensors[place][0]
        name, handle = f"r{place}", places[place]
        build = f"{name} = {self._hold(blueprint.build)}({handle}, enqueue)"
        if blueprint.is_inference:
            spares = self._hold(blueprint.spares)
            self.lines += [f"if {spares}: {name} = {spares}.pop(); {name}._handle.number = {handle}", f"else: {build}"]
            self.lines.append(f"watch({name})")
        else:
            self.lines.append(build)
        return name

    def _match_items(self, expression: str, items: Any) -> None:
        names = [f"v{self._parts + index}" for index in range(len(items))]
        self._parts += len(items)
        if names:
            self.lines.append(f"{', '.join(names)}, = {expression}")
        for name, item in zip(names, items, strict=True):
            self._match(name, item)

    def _match(self, name: str, value: Any) -> None:
        kind = type(value)
        if kind is RemoteTensor:
            handle = f"(h{len(self._tensors)} := {name}._handle)"
            blueprint = self._hold(value._handle.blueprint)
            self._miss_if(f"type({name}) is not RemoteTensor or {handle}.blueprint is not {blueprint}")
            self._tensors.append((name, value))
        elif kind is tuple or kind is list:
            self._miss_if(f"type({name}) is not {kind.__name__} or len({name}) != {len(value)}")
            self._match_items(name, value)
        elif kind is slice:
            self._miss_if(f"type({name}) is not slice")
            self._match_items(f"{name}.start, {name}.stop, {name}.step", (value.start, value.stop, value.step))
        elif value is None or kind is bool:
            self._miss_if(f"{name} is not {value}")
        else:
            held = self._hold(value)
            # 0.0 == -0.0
            is_signed = kind is complex or (kind is float and not value)
            differs = f"repr({name}) != repr({held})" if is_signed else f"{name} != {held}"
            self._miss_if(f"{name} is not {held} and (type({name}) is not type({held}) or {differs})")

    def _miss_if(self, condition: str) -> None:
        self.lines.append(f"if {condition}: return MISS")

    def _hold(self, value: object) -> str:
        self.values.append(value)
        return f"c{len(self.values) - 1}"


def _handle(index: int) -> str:
    return f"first + {index}" if index else "first"
