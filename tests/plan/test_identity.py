"""Whatever changes the work changes the workload's identity, which resuming, merging and baselines compare."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.options import Options
from harness.results.resuming import require_same_settings
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from
from tests.support.in_process import cli  # noqa: F401
from tests.support.made_runs import make_run, save

MODEL, SCRIPT = {"models": "bench.py:build"}, {"command": ("python bench.py",), "pattern": (r"mean (\d+) ms",)}


def run_of(options, revision):
    machine = Machine()
    machine.revisions = {"hf:gpt2": revision}
    (workload,) = plan_from(Options(vgpu="mps", scenarios="local", **options), machine).workloads
    run = make_run({workload.name: {"local": 5}})
    run.header.plan = replace(run.header.plan, workloads=(replace(workload, metric="step_time", method=None),))
    return run


@pytest.mark.parametrize(
    ("before", "after", "edited", "part"),
    [
        (MODEL, MODEL, "layers/deep.py", "imports"),
        (SCRIPT, SCRIPT, "layers/deep.py", "scripts"),
        (SCRIPT, SCRIPT | {"pattern": (r"p99 (\d+) ms",)}, "unused.py", "--pattern"),
        ({"models": "hf:gpt2"}, {"models": "hf:gpt2"}, "unused.py", "revision"),
    ],
)
def test_other_work_is_refused(cli, before, after, edited, part):  # noqa: F811
    Path("layers").mkdir()
    for name, text in {"bench.py": "import model\ndef build(device): pass", "model.py": "import layers.deep"}.items():
        cli.write(name, text)
    cli.write("layers/deep.py", "WIDTH = 64")
    old = run_of(before, "aaaa")
    cli.write("unused.py", "")
    require_same_settings(old.header, run_of(before, "aaaa").header)

    cli.write(edited, "WIDTH = 8")
    new = run_of(after, "bbbb")
    with pytest.raises(UsageError, match=r"other settings \(workloads\)"):
        require_same_settings(old.header, new.header)
    save(old, Path("old")), save(new, Path("new"))
    assert f"(its {part})" in cli.refusal("check", "new", "--baseline", "old")
    assert f"(its {part})" in cli.refusal("report", "native=old", "local=new")
