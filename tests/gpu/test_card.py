from tests.support.cli import ONE_ROUND, causes


def test_every_mode_computes_on_the_card_with_telemetry(harness):
    summary = harness.summary("compare", "--scenarios", "ngpu,local,same-az", "--models", "hf_Bert", *ONE_ROUND)
    assert causes(summary) == {}
    assert summary["device"] == "cuda:0"
    for cell in summary["cells"]:
        telemetry = cell["telemetry"]
        assert 0 < telemetry["sm_clock_mhz"] <= telemetry["max_sm_clock_mhz"]
        assert telemetry["energy_per_step_j"] > 0
        assert telemetry["memory_used_bytes"] > 200 << 20


def test_a_card_that_cuda_cannot_see_is_an_error_and_not_a_cpu_run(harness):
    harness.env["CUDA_VISIBLE_DEVICES"] = ""
    result = harness("compare")
    assert result.returncode == 2
    assert "--device cpu" in result.stderr
