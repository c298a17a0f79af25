"""The script behind `make demo` and `make test`. CI also runs it for real with every driver hidden."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[2] / "tools" / "with_device.py")
PROGRAM = """
import os, sys, pyopencl
from clshim._devices.probe import can_build
print(bool(os.environ["PYOPENCL_CTX"]), can_build(pyopencl.create_some_context().devices[0]), sys.argv[1])
sys.exit(7)
"""


def test_the_program_gets_a_working_device_its_arguments_and_its_exit_status():
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    command = [sys.executable, SCRIPT, "-c", PROGRAM, "two words"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (7, "True None two words")


def test_on_arm_the_system_package_is_named(monkeypatch):
    install = runpy.run_path(SCRIPT)["install_intel_runtime"]
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(SystemExit, match=r"pocl|Runtime for OpenCL"):
        install()
