from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.plan import user_files
from harness.plan.config import read_config
from harness.plan.hosts import parse_hosts
from harness.plan.options import Options
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from


@given(st.sampled_from(["ssh://", "k8s://", ""]), st.text("ab1-.@:/[] ;$\n", max_size=12))
def test_a_host_is_refused_or_cannot_be_taken_for_an_option_or_a_command(scheme, rest):
    try:
        client, _ = parse_hosts(Options(client_host=scheme + rest))
    except UsageError:
        return
    assert f"{client.kind}://{client.name}" == (scheme + rest).rstrip("/")
    assert not client.bare_name.startswith("-") and not set(client.name) & set(" ;$\n/")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"client_host": "gpu1"}, "write it like ssh://gpu1"),
        ({"client_host": "ssh://me:hunter2@gpu1"}, "with no password"),
        ({"client_host": "ssh://gpu1:70000"}, "is not ssh://"),
        ({"server_host": "k8s://bench"}, "the product places its server"),
        ({"client_host": "k8s://bench", "server_host": "ssh://gpu1"}, "the product places its server"),
        ({"server_host": "ssh://gpu1", "server": "gpu1:1"}, "leave out --server"),
        ({"server_host": "ssh://gpu1", "scenarios": "local"}, "--server-host needs a scenario with a remote server"),
        ({"server_host": "ssh://gpu1", "shaper": "tun"}, "--server-host needs relay"),
    ],
)
def test_a_placement_that_cannot_work_is_refused(options, expected):
    with pytest.raises(UsageError, match=expected) as caught:
        parse_hosts(Options(**options))
        plan_from(Options(**options), Machine())
    assert "hunter2" not in str(caught.value)


def test_a_variable_whose_name_a_shell_would_run_is_refused(tmp_path):
    (tmp_path / "harness.toml").write_text('[ssh.gpu1]\nenv = { "A;b" = "c" }')
    with pytest.raises(UsageError, match="correct that key"):
        read_config(str(tmp_path / "harness.toml"))


def test_a_hosts_table_may_be_named_as_the_flag_is_and_a_name_with_dots_needs_quotes(tmp_path):
    file = tmp_path / "harness.toml"
    file.write_text('[ssh."ssh://gpu1.example.com"]\nenv = { CUDA_VISIBLE_DEVICES = "1" }')
    assert read_config(str(file)).ssh["gpu1.example.com"].env == {"CUDA_VISIBLE_DEVICES": "1"}
    file.write_text('[ssh.10.0.0.7]\npython = "python3"')
    with pytest.raises(UsageError, match=r'like \[ssh\."gpu1\.example\.com"\]'):
        read_config(str(file))


def test_only_the_code_that_a_workload_imports_is_sent(tmp_path, monkeypatch):
    files = {
        "model.py": "import torch, nets.big\ndef build(device):\n    from util import load",
        "nets/big.py": "from . import small",
        "nets/deep/small.py": "import shared, model",
        "shared.py": "not Python (",
        "util.py": "",
    }
    monkeypatch.chdir(tmp_path)
    for name, text in (files | {"unrelated.py": "", "nets/weights.bin": "", ".env": ""}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    plan = plan_from(Options(models="model.py:build"), Machine())
    assert user_files.user_files_of(plan) == {
        str(tmp_path / "model.py"): {name: files[name].encode() for name in files}
    }

    monkeypatch.setattr(user_files, "MAX_SOURCE_BYTES", 80)
    with pytest.raises(UsageError, match="install that code on the host"):
        user_files.user_files_of(plan)
