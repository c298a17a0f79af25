import pytest
from programs import ROOT

from clshim.testing import trace

FOLDER = ROOT / "examples" / "svm"


@pytest.fixture(scope="module")
def before():
    return trace(FOLDER / "before.py")


@pytest.fixture(scope="module")
def after():
    return trace(FOLDER / "after.py")


def warnings(traced, target):
    return {(f.rule, f.location.function) for f in traced.findings(target=target) if f.severity != "note"}


def test_each_driver_objects_to_other_routes(before):
    assert warnings(before, "nvidia") == {("svm-map-cost", "coarse"), ("wasteful-map-flags", "host_ptr")}
    assert warnings(before, "amd-apu") == {("svm-map-cost", "coarse")}
    assert warnings(before, "intel-igpu") == {("misaligned-host-ptr", "host_ptr")}
    assert warnings(before, "cpu") == set()


def test_the_fix_is_clean_but_for_host_memory_on_a_discrete_amd_card(after):
    for target in ("nvidia", "amd-apu", "intel-igpu", "cpu"):
        assert after.findings(target=target) == []
    assert warnings(after, "amd-discrete") == {("kernel-reads-host-memory", "host_ptr")}


def test_every_route_gives_the_same_result(before, after):
    assert before.stdout == after.stdout
    results = [line.partition(": ")[2] for line in after.stdout.splitlines() if "not offered" not in line]
    assert len(results) >= 2
    assert len(set(results)) == 1
