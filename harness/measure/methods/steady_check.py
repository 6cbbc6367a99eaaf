"""One scenario alone under sustained load, until its step time has settled. It gives no figure of its own."""

from harness.analysis.checks import CHECK_EXTENSIONS, check_s
from harness.analysis.settling import find_settling, in_batches
from harness.measure.method import StepMethod
from harness.measure.sampler import RowSampler
from harness.plan.model import NATIVE
from harness.results.records import Settling, WorkerId
from harness.rpc.requests import ReadCpuUse, TakeTurn

# A shipped model is steady natively, and runs only to be compared with.
_SHIPPED_NATIVE_S = 4.0
_LEAST_STEPS = 6
_IDLE_S = 0.4


class SteadyCheck(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        for worker in row.alive():
            sample = row.samples[worker]
            if row.scenarios[worker].layer or row.task.workload.may_be_unsteady:
                _run_until_settled(row, worker)
                before, after = row.ask(ReadCpuUse(worker)), row.ask(ReadCpuUse(worker, _IDLE_S))
                if sample.settling and before and after:
                    sample.settling.idle_cores = max(after.own_s - before.own_s, 0) / (after.clock_s - before.clock_s)
                continue
            row.take([TakeTurn(worker, _LEAST_STEPS, _SHIPPED_NATIVE_S, warm_up_steps=2, is_check=True)])
            if not sample.fault:
                sample.settling = Settling("settled", 0, 0.0, False, row.step_s(worker), 1, is_uneven=False)


def _run_until_settled(row: RowSampler, worker: WorkerId) -> None:
    sample, scenario = row.samples[worker], row.scenarios[worker]
    native = row.task.history.checks.get((row.task.workload.name, NATIVE))
    at_once, drifts = row.task.workload.concurrency, native and native.settling and native.settling.outcome == "drifts"
    native_s = in_batches(native.step_ns, at_once) if native and drifts else None
    turn = TakeTurn(worker, _LEAST_STEPS * at_once, check_s(scenario), is_check=True)
    for extensions in range(CHECK_EXTENSIONS + 1):
        row.take([turn])
        if sample.fault:
            return
        step_s = in_batches(sample.step_ns, at_once)
        is_last = extensions == CHECK_EXTENSIONS or (native_s is not None and len(step_s) >= len(native_s))
        sample.settling = find_settling(step_s, scenario.layer is None, native_s, is_last)
        if is_last or sample.settling.outcome != "unsettled":
            return
        turn = TakeTurn(worker, seconds=float(step_s.sum()) / 2, is_check=True)


METHOD = SteadyCheck()
