from collections.abc import Callable

import msgspec

from harness.analysis.model import Summary
from harness.plan.files import unknown
from harness.report.markdown import render_markdown
from harness.report.spreadsheet import render_csv

Renderer = Callable[[Summary], str]

_FACTS_OF_A_FILE = ("path", "name", "tool", "hardware", "versions", "finished", "dtype")


def _render_json(summary: Summary) -> str:
    document = msgspec.to_builtins(summary)
    for cell in document["cells"]:
        del cell["ratio"]
        cell["variant"] = "; ".join(cell["identity"].values()) or None
    # What all sources agree on also stands at the top, where a single run's facts are looked for.
    first, *others = document["sources"]
    facts = (name for name in first if name not in _FACTS_OF_A_FILE)
    shared = {name: first[name] if all(each[name] == first[name] for each in others) else None for name in facts}
    return msgspec.json.format(msgspec.json.encode(shared | {"finished": summary.finished} | document)).decode() + "\n"


def _render_page(summary: Summary) -> str:
    # It brings matplotlib, which takes longer to load than the other formats take in all.
    from harness.report.page import render_page

    return render_page(summary)


FORMATS: dict[str, Renderer] = {"md": render_markdown, "csv": render_csv, "json": _render_json, "html": _render_page}


def renderer(name: str) -> Renderer:
    if name not in FORMATS:
        raise unknown("--format", name, FORMATS)
    return FORMATS[name]


def unshown_warnings(summary: Summary, name: str) -> list[str]:
    """A format that programs read does not put them before anyone's eyes."""
    return [caution.text for caution in summary.cautions if caution.effect != "note"] if name in ("csv", "json") else []
