"""What a worker can see of the layer under it."""

from harness.results.records import Evidence, Outputs
from harness.rpc.requests import Configure
from harness.worker import libraries
from harness.worker.driver import ask_the_driver


def gather_evidence(settings: Configure, outputs: Outputs, mapped: set[str]) -> Evidence:
    attributes = settings.watched_attributes
    return Evidence(
        outputs=outputs,
        libraries=libraries.found_among(settings.watched_libraries, mapped),
        preloads=libraries.preload_names(),
        driver=None if attributes is None else ask_the_driver(settings.device, attributes)[0],
    )
