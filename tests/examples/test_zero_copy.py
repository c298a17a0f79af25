import numpy as np
import pytest
from programs import ROOT

from clshim.testing import trace

FOLDER = ROOT / "examples" / "zero-copy"


@pytest.fixture(scope="module")
def before():
    return trace(FOLDER / "before.py")


@pytest.fixture(scope="module")
def after():
    return trace(FOLDER / "after.py")


def verdict(traced, target):
    return {finding.rule: finding.severity for finding in traced.findings(target=target)}


def test_unmapped_results_are_an_error_and_the_rest_depends_on_the_device(before):
    stale = {"stale-host-ptr": "error"}
    assert verdict(before, "amd-apu") == stale
    assert verdict(before, "amd-discrete") == stale | {"kernel-reads-host-memory": "warning"}
    assert verdict(before, "intel-igpu") == stale | {"misaligned-host-ptr": "warning"}


def test_zero_copy_suits_shared_memory_only(after):
    assert verdict(after, "amd-apu") == verdict(after, "intel-igpu") == verdict(after, "cpu") == {}
    assert verdict(after, "amd-discrete") == {"kernel-reads-host-memory": "warning"}
    assert verdict(after, "nvidia") == {"map-copies": "note"}


def test_the_fix_gives_the_right_result(after):
    angle = np.linspace(0, 1, 1 << 22) * 1.25**8
    expected = [angle.mean(), np.sin(angle).mean(), np.cos(angle).mean()]
    assert [float(line) for line in after.stdout.split()] == pytest.approx(expected, abs=2e-4)


@pytest.mark.system
def test_a_cpu_hides_the_mistake(before, after):
    assert before.stdout == after.stdout
