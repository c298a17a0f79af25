import pytest
from programs import ROOT

from clshim.testing import trace

FOLDER = ROOT / "examples" / "streaming"


@pytest.fixture(scope="module")
def before():
    return trace(FOLDER / "before.py")


def test_a_discrete_gpu_is_told_of_both_queues_and_pinning(before):
    warnings = {f.rule: f for f in before.findings(target="nvidia") if f.severity == "warning"}
    assert warnings.keys() == {"no-overlap", "pageable-transfer"}
    assert "buffer, chunk" in warnings["no-overlap"].location.text
    assert before.findings("no-overlap", target="cpu") == []


def test_the_fix_is_clean_and_gives_the_same_result(before):
    after = trace(FOLDER / "after.py")
    assert after.stdout == before.stdout
    for target in ("nvidia", "amd-discrete", "amd-legacy"):
        assert [f for f in after.findings(target=target) if f.severity != "note"] == []
        assert after.findings("no-overlap", target=target) == []


def test_profiling_undoes_the_fix_on_older_amd_drivers_only():
    profiled = trace(FOLDER / "after.py", "--profile")
    for target, severity in (("amd-legacy", "warning"), ("nvidia", "note")):
        assert [f.severity for f in profiled.findings("profiling-serializes", target=target)] == [severity]
