from pathlib import Path

import pytest

from harness.errors import UsageError
from harness.plan.files import MAX_FILE_BYTES, shipped_names
from harness.plan.model import Link
from harness.plan.options import Options
from harness.plan.products import PRODUCTS, Product
from tests.support.agents import plan_from

METRO = 'label = "Metro"\nmode = "remote"\n[link]\nrtt = "5ms"\njitter = "0.2ms"\nrate = "10gbit"\n'
FILES = {
    "metro.toml": METRO,
    "lossy.toml": METRO + 'packet_loss = "1%"',
    "typo.toml": 'mode = "remote"\n[link]\ndelay = "5ms"',
    "broken.toml": 'mode = "remote',
    "modeless.toml": '[link]\nrtt = "5ms"',
    "empty.toml": 'label = "Nothing"',
    "settings.toml": '[products.hamii]\nhome = "/opt"',
    "far.toml": 'mode = "remote"\n[link]\nrtt = "2s"',
    "huge.toml": "#" * (MAX_FILE_BYTES + 1),
    "native.toml": METRO,
    "acme.toml": '[ngpu]\nenv = { A = "{hom}" }\n[vars]\nhome = "/opt"',
    "serverless.toml": '[remote]\nenv = { A = "{connect_port}" }',
    "mine.py": "def build(device): pass\ndef typed(device, dtype): pass\ndef bare(): pass",
    "invalid.py": "def build(device:",
}


class Machine:
    revisions = {}

    def __init__(self, gpu=False, shapers=("netem", "tun", "relay"), device_problem=None):
        self._gpu, self._shapers, self._device_problem = gpu, shapers, device_problem

    def has_gpu(self):
        return self._gpu

    def device_problem(self, device):
        return self._device_problem

    def network_problem(self, network):
        return None if network.shaper in self._shapers else "not here"

    def install_problem(self, layer):
        return None

    def workload_problem(self, workload):
        return None


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def plan_of(machine=None, **options):
    return plan_from(Options(**options), machine or Machine())


def test_defaults_follow_the_machine():
    cpu, gpu = plan_of(), plan_of(Machine(gpu=True, shapers=["relay"]))
    assert (cpu.device, cpu.size, cpu.time_budget_s, cpu.network.shaper) == ("cpu", "small", 40, "netem")
    assert (gpu.device, gpu.size, gpu.time_budget_s, gpu.network.shaper) == ("cuda:0", "full", 300, "relay")
    assert [scenario.link and scenario.link.rtt_s for scenario in cpu.scenarios] == [None, 0.0006, 0.002]
    assert {workload.dtype for workload in cpu.workloads} == {"fp32"}
    assert [workload.dtype for workload in gpu.workloads].count("fp16") == 5


def test_a_broken_gpu_is_never_replaced_by_the_cpu():
    with pytest.raises(UsageError, match="cannot use cuda:0: CUDA does not start"):
        plan_of(Machine(gpu=True, device_problem="CUDA does not start"))


def test_native_comes_first_and_nothing_twice():
    plan = plan_of(scenarios=" cross-az, native ,cross-az,", models="llama,suite")
    assert [scenario.name for scenario in plan.scenarios] == ["native", "cross-az"]
    assert len(plan.workloads) == 11


@pytest.mark.parametrize("saved", [METRO, "\ufeff" + METRO, METRO.replace("\n", "\r\n")])
def test_a_scenario_file_as_editors_save_it(saved):
    Path("metro.toml").write_bytes(saved.encode())
    scenario = plan_of(scenarios="metro.toml").scenarios[1]
    assert (scenario.name, scenario.label, scenario.link) == ("metro", "Metro", Link(0.005, 0.0002, 1e10))


def test_utf_16_is_named_as_the_cause():
    Path("metro.toml").write_text(METRO, encoding="utf-16")
    with pytest.raises(UsageError, match="save it as UTF-8"):
        plan_of(scenarios="metro.toml")


def test_several_products_share_a_table_with_their_limits_in_the_heading():
    Path("harness.toml").write_text('[products.hami]\nhome = "/opt/hami"\nsm_percent = 30\nmemory = "4g"')
    plan = plan_of(scenarios="hami:ngpu,lupine:local,rgpu:cross-az", set=("hami.sm_percent=50",))
    labels = [scenario.label for scenario in plan.scenarios]
    assert labels == ["Native", "hami NGPU Mode (50% SM, 4g)", "lupine Local", "rgpu Cross AZ"]
    assert (plan.scenarios[1].proof.libraries, plan.scenarios[1].proof.memory) == (("/opt/hami/libvgpu.so",), "4g")
    assert plan.grad_mode == "no_grad"


@pytest.mark.parametrize("name", sorted(set(shipped_names(PRODUCTS)) - {"builtin"}))
def test_every_mode_of_a_shipped_product_has_a_proof(name):
    product = Product(name, {})
    for mode in product.modes:
        proof = product.layer(mode).proof
        assert proof.libraries or proof.asks_the_driver or proof.waits_for_server


def test_auto_skips_a_shaper_that_cannot_honour_the_link():
    with pytest.raises(UsageError, match=r"tun: not here\. relay: .*cannot lose"):
        plan_of(Machine(shapers=["relay"]), scenarios="lossy.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "hf_bert"}, "did you mean hf_Bert"),
        ({"models": ","}, "--models is empty"),
        ({"models": "mine.py"}, "names no function"),
        ({"models": "mine.py:biuld"}, "did you mean build"),
        ({"models": "mine.py:bare"}, "takes no device"),
        ({"models": "mine.py:typed,mine.py:build", "dtype": "fp16"}, "build takes no dtype"),
        ({"models": "invalid.py:build"}, "not valid Python"),
        ({"models": "missing.py:build"}, "No such file"),
        ({"models": "hf:gpt2@0"}, "BATCH"),
        ({"scenarios": "typo.toml"}, "unknown field `delay`"),
        ({"scenarios": "broken.toml"}, "not valid TOML"),
        ({"scenarios": "modeless.toml"}, 'add mode = "remote"'),
        ({"scenarios": "empty.toml"}, "describes no scenario"),
        ({"scenarios": "far.toml"}, "use 1s or less"),
        ({"scenarios": "huge.toml"}, "over the limit of 1 MiB"),
        ({"scenarios": "native.toml"}, "two scenarios are named 'native'"),
        ({"scenarios": "metro.toml,lossy.toml"}, "two scenarios have the label"),
        ({"scenarios": "hami:control"}, "runs under no product"),
        ({"vgpu": "hami"}, "hami has no remote mode; choose a scenario for one of its modes: ngpu"),
        ({"vgpu": "acme.toml", "scenarios": "ngpu"}, "did you mean home"),
        ({"vgpu": "serverless.toml"}, "pass --server"),
        ({"vgpu": "lupine", "shaper": "relay"}, "only in a private namespace"),
        ({"vgpu": "lupine", "interface": "lo"}, "only in a private namespace"),
        ({"set": ("hami",)}, "PRODUCT.NAME=VALUE"),
        ({"set": ("hammi.home=/x",)}, "did you mean hami"),
        ({"set": ("hami.hom=/x",), "scenarios": "hami:ngpu"}, "did you mean home"),
        ({"config": "settings.toml", "scenarios": "hami:ngpu"}, "nothing for hami"),
        ({"time_budget": "90"}, "needs a number and a unit"),
        ({"ci_width": "0.02"}, "percent sign"),
        ({"device": "gpu"}, "unknown --device"),
        ({"server": "nowhere"}, "not HOST:PORT"),
        ({"server": "127.0.0.1:1", "shaper": "tun"}, "--server needs relay"),
        ({"interface": "eth0"}, "add --server"),
        ({"command": ("true",)}, "put {device} in its arguments"),
        ({"command": ("true",), "vgpu": "lupine", "pattern": (r"\d+",)}, "needs one group"),
        ({"pattern": ("(.)",)}, "add --command"),
        ({"rtt": "1ms,1000us"}, "different delays"),
        ({"rtt": "0,2"}, "needs a number and a unit"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(UsageError) as refusal:
        plan_of(**options)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)
