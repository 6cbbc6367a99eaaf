"""Each scenario runs until its time has settled, and then takes two long turns: as near to a plain loop as it gets."""

import math

from harness.measure.method import StepMethod, balanced_order, turns_up_to_start
from harness.measure.sampler import RowSampler, StepCounts
from harness.rpc.requests import TakeTurn

_TURN_S, _WARM_UP_S = 0.5, 0.25
# A shared host can be quicker for a while after a core wakes. If one scenario settles past that, so must all.
_QUICK_SPELL_S = 2.5
# All take as many steps. The quickest is timed for this long, as long as the slowest is done in the other.
_QUICKEST_S, _SLOWEST_S = 0.15, 5.0
# A scenario that turns out so slow cuts this round short. It is then measured again, with counts that suit it.
_HOPELESS_S = 10.0
# Well under that, so that counts which suit a scenario do not prove hopeless by chance.
_LONGEST_TURN_S = 0.6 * _HOPELESS_S


class Sustained(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        task, workers = row.task, row.alive()
        if not workers:
            return
        task.counts = counts = task.counts or _counts(row)
        if counts.timed > 1 and counts.timed * max(map(row.step_s, workers)) > _HOPELESS_S:
            counts = _counts(row)
        shared_s = min(max(map(task.settling_s, task.history.plan.scenarios)), _QUICK_SPELL_S)
        for worker in balanced_order(workers, task.generator):
            # Where all steps are the same work, settling goes by the clock.
            settling_s = max(task.settling_s(row.scenarios[worker]), shared_s) * task.workload.repeats_one_step
            if not row.samples[worker].turns and (counts.start or settling_s):
                row.ask_all(turns_up_to_start(row, worker, counts.start, settling_s), in_order=True)
            # Over all the settling too, another program's short burst would go unseen.
            with row.noting_host_load():
                row.take([TakeTurn(worker, counts.timed, warm_up_steps=counts.warm_up)])


def _counts(row: RowSampler) -> StepCounts:
    task, name = row.task, row.task.workload.name
    step_s = {worker.scenario: row.step_s(worker) for worker in row.alive()}
    hinted = max(math.ceil(each.warm_up_s / min(step_s.values())) for each in task.history.plan.scenarios)
    for scenario in task.history.scenarios:
        earlier = [sample for sample in task.history.everything(name, scenario) if sample.turns]
        if earlier:
            step_s[scenario] = earlier[0].settling.step_s if earlier[0].settling else earlier[0].turns[-1].mean_step_s
    quickest, slowest = min(step_s.values()), max(step_s.values())

    found = task.choice.all_settlings
    uneven = [each for each in found if each.is_uneven]
    if task.workload.repeats_one_step:
        # The check may be another model's, so its block counts as a time.
        timed = math.ceil(max([_TURN_S, *(each.block_steps * each.step_s for each in uneven)]) / slowest)
    elif uneven:
        timed = max(each.block_steps for each in uneven)
    else:
        timed = max(found, key=lambda each: each.step_s).block_steps if found else math.ceil(_TURN_S / slowest)
    timed *= max(min(math.ceil(_QUICKEST_S / (timed * quickest)), int(_SLOWEST_S / (timed * slowest))), 1)
    timed = min(timed, math.ceil(_LONGEST_TURN_S / slowest))
    warm_up = min(math.ceil(_WARM_UP_S / slowest), timed)
    if task.workload.repeats_one_step:
        return StepCounts(int(task.phase * warm_up), warm_up, timed)
    return StepCounts(max(task.settling_steps(), hinted) + int(task.phase * max(timed, 2)), warm_up, timed)


METHOD = Sustained()
