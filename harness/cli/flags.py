"""Flags that several verbs share. The plan parses their values, and holds their defaults."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from harness.errors import UsageError
from harness.plan.options import LISTS, REPEATED, Options


def text(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


RunDir = Annotated[str | None, text("DIR", "Where to save the run. Default: runs/<UTC time>.")]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the run in --run-dir, or the newest one.")]
Format = Annotated[str, text("md|csv|json|html", "The table's format. Default: md.", "--format")]


class Command(TyperCommand):
    """By itself, the parser keeps the last value of a flag that is given twice and drops the other."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag in given:
            if given.count(flag) > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                raise UsageError(f"{flag.opts[0]} takes one value, and is given {given.count(flag)} times; keep one")
        return super().parse_args(ctx, args)


def with_options[Verb: Callable[..., None]](names: Iterable[str], **own_help: str) -> Callable[[Verb], Verb]:
    """Gives a verb that takes **given a flag for each of those options. Typer reads flags from the signature."""

    def add_flags(verb: Verb) -> Verb:
        flags = []
        for name in names:
            (described,) = Options.__annotations__[name].__metadata__
            described = described._replace(text=own_help.get(name, described.text))
            kind = Annotated[list[str] | None if name in (*LISTS, *REPEATED) else str | None, text(*described)]  # type: ignore[valid-type]
            flags.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        *own, _ = (each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(verb).parameters.values())
        vars(verb)["__signature__"] = inspect.Signature([*flags, *own])
        verb.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return verb

    return add_flags


def options_from(given: Mapping[str, Any]) -> Options:
    values: dict[str, Any] = {name: given.get(name) for name in Options.__struct_fields__}
    values |= {name: ",".join(values[name]) if values[name] else None for name in LISTS}
    values |= {name: tuple(values[name] or ()) or None for name in REPEATED}
    return Options(**values)
