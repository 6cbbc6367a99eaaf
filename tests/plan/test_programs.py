import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.plan.options import Options
from harness.plan.programs import filled
from harness.plan.secrets import redact_plan, secrets_of
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from

SERVER = {"llm_server": "serve --port {port}", "scenarios": "control"}


def plan(**options):
    return plan_from(Options(**options), Machine(gpu=True))


@given(st.integers(1, 131_072), st.integers(2, 8192), st.lists(st.integers(1, 512), min_size=1, max_size=4))
def test_each_concurrency_is_a_workload_with_the_requests_shape(prompt, output, levels):
    workloads = plan(**SERVER, tokens=f"{prompt}x{output}", concurrency=",".join(map(str, levels))).workloads
    assert [each.concurrency for each in workloads] == sorted({*levels})
    assert {(each.source.prompt_tokens, each.source.output_tokens) for each in workloads} == {(prompt, output)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SERVER | {"llm_server": "serve --port ${port}"}, "needs {port}"),
        (SERVER | {"tokens": "512"}, "as in 512x128"),
        (SERVER | {"tokens": "512x1"}, "as in 512x128"),
        (SERVER | {"concurrency": "0"}, "from 1 to 512"),
        (SERVER | {"concurrency": "513"}, "from 1 to 512"),
        (SERVER | {"dtype": "fp16"}, "its own model"),
        (SERVER | {"scenarios": "local"}, "put {device}"),
        (SERVER | {"device": "cuda:1"}, "would not know of cuda:1"),
        (SERVER | {"tenants": "hf_Bert,llama"}, "name it in --tenants"),
        (SERVER | {"tenants": "llm-server,llama", "concurrency": "1,8"}, "one --concurrency"),
        (SERVER | {"tenants": "llm-server,llama", "load": "50%"}, "its --concurrency"),
        ({"models": "llm-server"}, "give its command"),
        ({"models": "llm-serve", "tokens": "8192x2"}, "8192 tokens in all"),
        ({"concurrency": "8"}, "are for a server"),
        ({"command": ("python a.py {device}", "python b.py")}, "put {device}"),
        ({"command": ("a",), "scenarios": "control", "pattern": ("(?P<a_ms>.)", "(?P<a_ms>1)")}, "two figures"),
        ({"command": ("a",), "scenarios": "control", "pattern": ("(1)(2)",)}, "needs one group"),
    ],
)
def test_bad_input_names_its_fix(options, message):
    with pytest.raises(UsageError, match=message):
        plan(**options)


@pytest.mark.parametrize(
    ("given_line", "started"),
    [
        ("vllm serve m --port {port}", "vllm serve m --host 127.0.0.1 --port {port}"),
        ("vllm serve m --port {port} --host ::1", "vllm serve m --port {port} --host ::1"),
        ("vllm/bin/python a.py --port {port}", "vllm/bin/python a.py --port {port}"),
    ],
)
def test_vllm_is_kept_on_loopback(given_line, started):
    assert plan(llm_server=given_line, scenarios="control").workloads[0].source.line == started


def test_only_its_own_placeholders_are_filled():
    assert filled("a {device} ${device} {a,b} {other}", device="cpu") == "a cpu ${device} {a,b} {other}"


def test_a_secret_in_a_servers_command_is_not_saved():
    whole = plan(**SERVER | {"llm_server": "HF_TOKEN=hunter2-a serve --port {port}"})
    assert "hunter2" in repr(whole) and "hunter2" not in repr(redact_plan(whole, secrets_of(whole)))
