"""A test that lacks a tool skips with the reason, but fails in CI."""

import importlib.util
import os
import shutil
import subprocess

import pytest


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    need(shutil.which(name), f"the program {name}")


def need_module(name):
    need(importlib.util.find_spec(name), f"the Python module {name}")


def need_root():
    need(os.geteuid() == 0, "root")


def need_shaper(shaper):
    if shaper == "tun":
        need(os.access("/dev/net/tun", os.R_OK | os.W_OK), "access to /dev/net/tun")
        need_program("unshare")
        need(os.geteuid() == 0 or subprocess.call(["unshare", "-Un", "true"]) == 0, "root or user namespaces")
