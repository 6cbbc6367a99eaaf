"""Flags that several verbs share."""

from typing import Annotated, Any

import typer


def text(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description, show_default=False)


Format = Annotated[str, text("md|csv|json", "The table's format. Default: md.", "--format")]
Device = Annotated[str | None, text("auto|cuda|cuda:N|cpu", "Default: the first GPU; the CPU only without one.")]
Config = Annotated[str | None, text("FILE", "Products' settings. Default: harness.toml, if it is there.")]
Assignments = Annotated[list[str] | None, text("PRODUCT.NAME=VALUE", "One product setting; may be repeated.", "--set")]
