import pytest

from harness.agent.environment import Environment
from harness.errors import UsageError
from harness.plan.options import Options
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from

TWO = "hf_Bert,hf_Bert"


def plan(**options):
    return plan_from(Options(**{"tenants": TWO} | options), Machine())


@pytest.mark.parametrize(
    ("scenario", "variable"),
    [("mps:local", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"), ("hami:ngpu", "CUDA_DEVICE_SM_LIMIT")],
)
def test_each_tenant_gets_its_own_share(scenario, variable):
    made = plan(scenarios=f"native,{scenario}", shares="70%, 30")
    native, product = made.scenarios
    environments = (Environment(product.layer, "cuda", "", "", None, n, made.share_of(product, n)) for n in (1, 2))
    assert [each.variables(product.mode.env)[variable] for each in environments] == ["70", "30"]
    assert "70/30%" in product.label
    assert made.share_of(native, 1) is None


def test_any_workload_is_a_tenant():
    made = plan(tenants="bert-qa,llm,train-bert", load="50%", vgpu="hami")
    assert [each.load for each in made.tenants] == [0.5, None, None, None]
    assert {(each.metric, each.method) for each in made.workloads} == {("step_time", None)}
    assert [each.name for each in made.scenarios] == ["native", "ngpu"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tenants": "hf_Bert"}, "2 to 8 workloads, not 1"),
        ({"tenants": "suite"}, "2 to 8 workloads, not 11"),
        ({"tenants": "hf_Bert,hf_Brt"}, "did you mean hf_Bert"),
        ({"shares": "70,30"}, "builtin has no setting for a tenant's share"),
        ({"shares": "70,30", "scenarios": "native"}, "native has no shares"),
        ({"shares": "70", "scenarios": "mps:local"}, "1 for 2 tenants"),
        ({"shares": "0.7,0.3", "scenarios": "mps:local"}, "whole percentage"),
        ({"shares": "0,100", "scenarios": "mps:local"}, "whole percentage"),
        ({"shares": "70,30", "scenarios": "mps:local", "set": ("mps.threads_percent=5",)}, "leave out that --set"),
        ({"load": "50"}, "percent sign"),
        ({"load": "100%"}, "1% to 90%"),
        ({"models": "llama"}, "--models does not apply"),
        ({"client_host": "k8s://team"}, "cannot run on Kubernetes"),
        ({"tenants": None, "load": "50%"}, "add --tenants"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        plan(**options)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('share_setting = "part"', "would do nothing"),
        ('share_setting = "prat"', "did you mean part"),
        ('share_setting = "part"\nserver = ["serve", "{part}"]', "add server_for_each_tenant"),
    ],
)
def test_a_share_that_would_not_reach_its_tenant_is_refused(tmp_path, keys, message):
    (tmp_path / "acme.toml").write_text(f"vars.part = 100\n[local]\n{keys}")
    with pytest.raises(UsageError, match=message):
        plan(vgpu=str(tmp_path / "acme.toml"), shares="70,30")
