import importlib
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
import torch

TOKEN = "a-token-for-the-tests"


@contextmanager
def running_server(device):
    server = subprocess.Popen(
        [sys.executable, "-m", "harness.builtin.server", "--device", device, "--port", "0"],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"HARNESS_VGPU_TOKEN": TOKEN, "OMP_NUM_THREADS": "1"},
    )
    process = psutil.Process(server.pid)
    try:
        while not (listening := process.net_connections("tcp")) or listening[0].status != "LISTEN":
            assert server.poll() is None
            time.sleep(0.05)
        yield SimpleNamespace(address=tuple(listening[0].laddr), process=process, token=TOKEN)
    finally:
        for session in process.children():
            session.kill()
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def native():
    """The device that the server runs on: a GPU where there is one."""
    torch.set_num_threads(1)
    return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


@pytest.fixture(scope="session")
def server(native):
    with running_server(str(native)) as running:
        yield running


@pytest.fixture(scope="session")
def idle_server():
    with running_server("cpu") as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARNESS_VGPU_SERVER", "{}:{}".format(*server.address))
        patch.setenv("HARNESS_VGPU_TOKEN", TOKEN)
        return importlib.import_module("harness.builtin.device").client


@pytest.fixture
def vgpu(client):
    return torch.device("vgpu:0")


@pytest.fixture(params=[torch.inference_mode, torch.no_grad], ids=["inference_mode", "no_grad"])
def grad_mode(request):
    with request.param():
        yield


@pytest.fixture
def connection(idle_server):
    with socket.create_connection(idle_server.address, timeout=30) as connected:
        yield connected
