"""Flags that several verbs share. The plan parses their values, and holds their defaults."""

from typing import Annotated, Any

import typer


def text(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


Scenarios = Annotated[str | None, text("A,B", "Names, TOML files or product:scenario. Default: same-az,cross-az.")]
Models = Annotated[str | None, text("A,B", "Names, groups, hf:NAME or file.py:fn. Default: the eleven of the suite.")]
Vgpu = Annotated[str | None, text("NAME|FILE.toml", "The product to measure. Default: builtin.")]
Device = Annotated[str | None, text("auto|cuda|cuda:N|cpu", "Default: the first GPU; the CPU only without one.")]
Size = Annotated[str | None, text("auto|full|small", "Default: full on a GPU, small on a CPU.")]
DType = Annotated[str | None, text("auto|fp32|fp16|bf16", "Default: each model's own; fp32 on a CPU.")]
Shaper = Annotated[str | None, text("auto|netem|tun|relay", "Default: the first that works.")]
CiWidth = Annotated[str | None, text("PCT", "Stop at this half-width of the time ratio. Default: 2%.")]
TimeBudget = Annotated[str | None, text("TIME", "For the whole run. Default: 5m on a GPU, 90s on a CPU.")]
Timeout = Annotated[str | None, text("TIME", "For one start-up, or one cell in one round. Default: 10m.")]
Command = Annotated[str | None, text("'PROGRAM'", "Time this shell command whole, in place of models.")]
Pattern = Annotated[str | None, text("REGEX", "Take the time from the command's output: one group, the number.")]
Server = Annotated[str | None, text("HOST:PORT", "Use a server that already runs, through the relay.")]
Interface = Annotated[str | None, text("NAME", "Put netem on this interface, for the product's port alone.")]
ClientHost = Annotated[str | None, text("ssh://HOST|k8s://NAMESPACE", "Run the workers there. Default: here.")]
ServerHost = Annotated[str | None, text("ssh://HOST", "Run native and the servers there, over a real link.")]
Config = Annotated[str | None, text("FILE", "Products' and hosts' settings. Default: harness.toml, if it is there.")]
Assignments = Annotated[list[str] | None, text("PRODUCT.NAME=VALUE", "One product setting; may be repeated.", "--set")]
RunDir = Annotated[str | None, text("DIR", "Where to save the run. Default: runs/<UTC time>.")]
Resume = Annotated[bool, typer.Option("--resume", help="Finish the run in --run-dir, or the newest one.")]
Format = Annotated[str, text("md|csv|json|html", "The table's format. Default: md.", "--format")]
