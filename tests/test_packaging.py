"""Installed outside the checkout, clshim does its main job."""

import os
import shutil
import site
import subprocess
import sys

import pytest
from programs import ROOT, python


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not yet committed is tested too."""
    copy = tmp_path_factory.mktemp("packaging") / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        subprocess.run(["git", *command], cwd=copy, check=True)
    return copy


@pytest.mark.system
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_the_main_job(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":  # By way of a source distribution, which must hold everything too.
        built = python("-m", "build", "--outdir", tmp_path / "dist", repository)
        assert built.returncode == 0, built.stderr
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    target = tmp_path / "installed"
    installed = python("-m", "pip", "install", "--no-deps", "--target", target, requirement)
    assert installed.returncode == 0, installed.stderr
    assert {path.name.partition("-")[0] for path in target.iterdir()} == {"bin", "clshim"}

    # A new environment finds the dependencies on its path, but runs no .pth file that leads to the checkout.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), *site.getsitepackages()])}
    shutil.copy(ROOT / "examples" / "demo.py", tmp_path)

    def run(*arguments):
        command = [tmp_path / "env" / "bin" / "python", "-m", "clshim", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    assert "warning[small-transfers]" in run("--html", "report.html", "demo.py").stderr
    assert "small-transfers" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert str(target / "clshim" / "_rules" / "map-copies" / "bad.py") in run("explain", "map-copies").stdout
    assert (target / "clshim" / "py.typed").is_file()
    assert (target / "clshim" / "_kernels" / "calibrate.cl").is_file()
