"""The chart's values as helm renders them, and the runner's parts, without a cluster."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.hosts.kubernetes.manifest import Manifests
from harness.plan.catalogue import GROUPS
from harness.plan.config import read_config
from harness.plan.options import Options
from harness.plan.resolve import resolve_scenarios
from tests.support.cli import REPOSITORY, wait_until
from tests.support.needs import need_program

CHART = REPOSITORY / "deploy/chart"
UPSTREAM_FILE = Path(__file__).with_name("upstream-values.yaml")
UPSTREAM = f"--values={UPSTREAM_FILE}"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(CHART / "runner")
    nightly, settings, turns = map(importlib.import_module, ("nightly", "settings", "turns"))


def template(*flags):
    need_program("helm")
    return subprocess.run(["helm", "template", "mine", CHART, *flags], text=True, capture_output=True)


def rendered(*flags):
    result = template(*flags)
    assert result.returncode == 0, result.stderr
    objects = {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}
    return objects, settings.read_values(objects["ConfigMap"]["data"]["values.json"])


def config_of(values):
    return tomllib.loads(settings.config_text(values, 0, "job", "uid"))


def test_upstreams_values_keep_their_meaning():
    objects, values = rendered(UPSTREAM, "--set=nameOverride=torchbench")
    job = objects["CronJob"]
    assert job["metadata"]["name"] == "mine-torchbench-test-runner"
    assert (job["spec"]["concurrencyPolicy"], job["spec"]["failedJobsHistoryLimit"]) == ("Forbid", 1)
    assert (
        objects["ServiceAccount"]["metadata"]["name"] == objects["RoleBinding"]["subjects"][0]["name"] == "cronjob-sa"
    )
    config = config_of(values)
    pods = config["kubernetes"]
    assert (pods["image"], pods["pull_policy"]) == ("registry.example/benchmark:latest", "Always")
    assert pods["node_selector"] == {"kubernetes.io/hostname": "gpu-2"}
    assert pods["resources"]["limits"] == {"cpu": "2", "memory": "4Gi"}
    assert pods["labels"] == {"app": "torchbench"}


def test_upstreams_values_switch_tensorfusion_on_in_every_pod_but_natives(tmp_path):
    values, path = rendered(UPSTREAM)[1], tmp_path / "harness.toml"
    path.write_text(settings.config_text(values, 0, "job", "uid"))
    options = Options(vgpu=values["vgpu"], scenarios="ngpu,local,cross-az", config=str(path), client_host="k8s://a")
    scenarios = resolve_scenarios(options)
    manifests = Manifests(read_config(str(path)).kubernetes, scenarios, needs_gpu=True, shapes_interface=False)
    native, *others = (manifests.of(scenario, None)["metadata"] for scenario in scenarios)
    assert native["labels"]["tensor-fusion.ai/enabled"] == "false" and not native.get("annotations")
    wanted = yaml.safe_load(UPSTREAM_FILE.read_text())["podAnnotations"] | {
        "tensor-fusion.ai/inject-container": "harness"
    }
    assert len(others) == 3 and all(pod["annotations"].items() >= wanted.items() for pod in others)


def test_numbers_stay_as_typed_and_a_card_is_not_asked_for_on_every_pod(tmp_path):
    (tmp_path / "values.yaml").write_text(
        """
        image: {repository: mine, tag: 20270102}
        products: {hami: {sm_percent: 50}}
        podLabels: {nightly: true}
        resources: {limits: {cpu: 8, nvidia.com/gpu.shared: 1}}
        tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 3000000}]
        """
    )
    config = config_of(rendered(f"--values={tmp_path / 'values.yaml'}")[1])
    pods = config["kubernetes"]
    assert (pods["image"], pods["labels"]) == ("mine:20270102", {"nightly": "true"})
    assert (pods["resources"], pods["gpu"]) == ({"limits": {"cpu": "8"}}, {"nvidia.com/gpu.shared": "1"})
    numbers = config["products"]["hami"]["sm_percent"], pods["tolerations"][0]["tolerationSeconds"]
    assert repr(numbers) == "(50, 3000000)"


def test_a_key_that_is_left_blank_is_empty(tmp_path):
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    blank = {key: None for key, value in defaults.items() if not value}
    blank |= {"gate": {"baseline": None, "maxLoss": None}, "image": {"repository": "mine"}}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(blank))
    left_blank, usual = rendered(f"--values={tmp_path / 'values.yaml'}")[1], rendered("--set=image.repository=mine")[1]
    assert config_of(left_blank) == config_of(usual)
    assert settings.compare_flags(left_blank, 0) == settings.compare_flags(usual, 0)
    assert nightly.gate_flags(left_blank, tmp_path) == []


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("image.repository=", "build the project's Dockerfile"),
        ("replicaCount=null", "replicaCount"),
        ("modles={llama}", "modles"),
        ("gate.maxLoss={10}", "maxLoss"),
        ("gate.baseline=../other", "baseline"),
        ("nodes={a,a}", "nodes"),
        ("nodes={a,b},replicaCount=3", "name them all in `nodes`"),
        ("serviceAccount.create=false,serviceAccount.name=", "serviceAccount.name is not set"),
    ],
)
def test_bad_values_are_refused_at_install(setting, message):
    result = template(UPSTREAM, f"--set={setting}")
    assert result.returncode == 1 and message in result.stderr


JSON_VALUES = st.recursive(
    st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@given(JSON_VALUES)
def test_any_value_reaches_the_config_file_intact(value):
    given = {"imageName": "mine", "nodes": [""], "products": {"acme": {"setting": value}}}
    assert config_of(settings.read_values(json.dumps(given | {"image": {}})))["products"] == given["products"]


@given(st.lists(st.sampled_from(["suite", "llm", "llama", "a.py:f, hf_Bert"]), min_size=1), st.integers(1, 20))
def test_every_model_is_in_one_shard_and_the_shards_are_even(models, count):
    shards = [settings.models_of({"models": models, "nodes": [""] * count}, shard) for shard in range(count)]
    wanted = {model for item in ", ".join(models).split(", ") for model in GROUPS.get(item, [item])}
    assert sorted(model for shard in shards for model in shard) == sorted(wanted)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_a_turn_is_shared_by_a_jobs_shards_and_ends_with_the_last_of_them(tmp_path, capsys):
    def second_job():
        with turns.turn(tmp_path, "second"):
            return "ran"

    with ThreadPoolExecutor() as threads:
        with turns.turn(tmp_path, "first"):
            with turns.turn(tmp_path, "first"):
                pass
            waiting = threads.submit(second_job)
            wait_until(lambda: "Waiting for first" in capsys.readouterr().out, 30)
            assert not waiting.done()
        assert waiting.result(30) == "ran"


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(REPOSITORY / "reports/control", tmp_path / "job/shard-0")
    return tmp_path / "job"


def test_a_shard_that_measured_nothing_fails_the_job_though_the_others_pass_the_gate(job, capfd):
    assert nightly.conclude(job, {"0": 0, "1": 2}, ["--max-loss=500%"]) == 2
    log = capfd.readouterr().out
    assert "gate passed" in log and "not every cell of shard-1" in log and "gate.baseline=" not in log


def test_a_run_that_was_cut_short_is_resumed_and_one_that_ended_badly_is_not(job, monkeypatch):
    header, calls = job / "shard-0/run.json", []
    finished = json.loads(header.read_text())

    def loses_its_pod_once(*arguments):
        calls.append(arguments)
        header.write_text(json.dumps(finished | ({"finished_rounds": None} if len(calls) == 1 else {})))
        return 1

    header.unlink()
    monkeypatch.setattr(nightly, "harness", loses_its_pod_once)
    assert nightly.measure([], header.parent) == 1
    assert ["--resume" in arguments for arguments in calls] == [False, True]


def test_a_gate_that_could_not_be_applied_is_refused_before_the_measuring(job):
    values = rendered("--set=image.repository=mine,gate.baseline=job,gate.maxGrowth=8%,gate.maxLoss={local=5%}")[1]

    def flags(*extra_args, **gate):
        return nightly.gate_flags(values | {"extraArgs": extra_args, "gate": values["gate"] | gate}, job.parent)

    assert flags() == ["--max-loss=local=5%", "--max-growth=8%", f"--baseline={job / 'shard-0'}"]
    assert flags("--scenarios", "cross-az", "--set=hami.memory=1g", maxLoss=["Cross AZ=5%"])
    with pytest.raises(UsageError, match="no run 'jbo'"):
        flags(baseline="jbo")
    with pytest.raises(UsageError, match=r"gate\.maxLoss: unknown scenario .*'locl' \(did you mean local"):
        flags(maxLoss=["10%", "locl=5%"])
    with pytest.raises(UsageError, match=r"gate\.maxLoss: unknown scenario .*'local'"):
        flags("--scenarios=ngpu")


def test_extra_arguments_replace_the_values_that_they_name():
    values = rendered("--set=image.repository=mine")[1]
    flags = settings.compare_flags(values | {"extraArgs": ["--scenarios", "ngpu", "--time-budget=1m"]}, 0)
    options = settings.options_in(flags)
    assert (options.scenarios, options.time_budget, options.vgpu) == ("ngpu", "1m", values["vgpu"])
    with pytest.raises(UsageError, match="list them in `models`"):
        settings.compare_flags(values | {"extraArgs": ["--models=llama"]}, 0)
