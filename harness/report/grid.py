"""A table, free of any format's syntax."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    # Rows whose first cell stands out.
    totals: list[list[str]] = field(default_factory=list)
    caption: str | None = None
    # How many columns, from the left, hold words and not figures.
    word_columns: int = 1
