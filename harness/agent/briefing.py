"""What a scenario's worker is told to use and to look for."""

import os

from harness.plan.model import Plan, Scenario, Workload
from harness.protocol import Configure


class Briefing:
    def __init__(self, plan: Plan, scenario: Scenario) -> None:
        self._plan = plan
        self._scenario = scenario
        # A worker without a layer has to show that it has none of them.
        self._proofs = [each.proof for each in plan.scenarios if each is scenario or scenario.layer is None]
        names = (name for proof in self._proofs for name in (*proof.libraries, *proof.absent_libraries))
        # In the plan, ~ stands for this host's home.
        self._libraries = {name: os.path.expanduser(name) for name in names}  # noqa: PTH111

    def settings(self, device: str, workloads: tuple[Workload, ...], timing_core: int | None) -> Configure:
        attributes = tuple(number for proof in self._proofs for number in proof.cuda_attributes)
        return Configure(
            device=device,
            imports=self._scenario.mode.imports,
            grad_mode=self._plan.grad_mode,
            size=self._plan.size,
            seed=self._plan.seed,
            workloads=workloads,
            watched_libraries=tuple(self._libraries.values()),
            watched_attributes=attributes if any(proof.asks_the_driver for proof in self._proofs) else None,
            timing_core=timing_core,
        )

    def as_planned(self, found_libraries: list[str]) -> list[str]:
        return [name for name, pattern in self._libraries.items() if pattern in found_libraries]
