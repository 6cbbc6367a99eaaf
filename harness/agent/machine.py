"""Describes this machine, and checks what is installed on it."""

import importlib.metadata
import importlib.util
import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

import harness
from harness.agent.environment import Environment
from harness.agent.telemetry import driver_version
from harness.errors import HarnessError
from harness.plan.catalogue import CATALOGUE
from harness.plan.files import user_path
from harness.plan.model import HubModel, Layer, LlmServer, Workload
from harness.results.records import Machine

_PACKAGES = ("torch", "transformers", "torch_geometric")


def survey() -> Machine:
    versions = {"harness": harness.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    if driver := driver_version():
        versions["driver"] = driver
    model = re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Machine(
        cpu=model[1] if model else platform.machine(),
        cores=len(os.sched_getaffinity(0)),
        memory_bytes=psutil.virtual_memory().total,
        system=f"{platform.system()} {platform.release()}",
        versions=versions,
        # A card whose driver is broken still counts: the run must then fail, and not time the CPU instead.
        has_gpu=driver is not None or any(Path("/dev").glob("nvidia[0-9]*")),
    )


def check_install(layer: Layer, with_libraries: bool) -> None:
    mode, environment = layer.mode, Environment(layer, device="cpu", scratch="", token="")
    settings = f"say where it is in harness.toml or with --set {layer.product}.NAME=VALUE ({', '.join(layer.vars)})"
    fix = f"install it, or {settings if layer.vars else 'correct its product file'}"
    for name, value in layer.vars.items():
        if not value:
            raise HarnessError(f"its setting {name} is empty; give it with --set {layer.product}.{name}=VALUE")
    for command, overrides in ((mode.server, mode.server_env), (mode.prefix, mode.env)):
        program = environment.fill(command[0]) if command else None
        if program and not shutil.which(program, path=environment.variables(overrides).get("PATH")):
            raise HarnessError(f"there is no program {program}; {fix}")
    for library in layer.proof.libraries if with_libraries else ():
        if "/" in library and not user_path(library).exists():
            raise HarnessError(f"there is no library {library}; {fix}")
    if not (mode.prefix or "PYTHONPATH" in mode.env):
        for module in mode.imports:
            if importlib.util.find_spec(module.partition(".")[0]) is None:
                raise HarnessError(f"there is no Python module {module}; {fix}")


def check_workload(workload: Workload) -> None:
    if isinstance(workload.source, HubModel):
        folder = Path(workload.source.name_or_folder)
        if folder.is_absolute() and not folder.is_dir():
            raise HarnessError(f"the measured host has no folder {folder}; copy the model there, or give its name")
    name = workload.source.name if isinstance(workload.source, LlmServer) else workload.name
    if name in CATALOGUE and (needs := CATALOGUE[name].needs):
        module, extra = needs
        if importlib.util.find_spec(module) is None:
            raise HarnessError(f"it needs {module}; install the harness with its extra, as in pip install '.[{extra}]'")
