import pytest
from programs import ROOT

from clshim.testing import trace

FOLDER = ROOT / "examples" / "small-writes"


@pytest.fixture(scope="module")
def after():
    return trace(FOLDER / "after.py")


@pytest.mark.parametrize(
    ("name", "call"), [("before.py", "enqueue_copy"), ("mapped.py", "enqueue_map_buffer")]
)
def test_writes_and_maps_are_flagged_alike(after, name, call):
    run = trace(FOLDER / name)
    assert run.stdout == after.stdout
    for target in ("cpu", "nvidia"):
        (finding,) = [f for f in run.findings(target=target) if f.severity != "note"]
        assert (finding.rule, finding.count) == ("small-transfers", 6240)
        assert f"{call}(queue, block_buffer" in finding.location.text


@pytest.mark.parametrize("target", ["cpu", "nvidia"])
def test_the_batch_is_clean(after, target):
    assert [f for f in after.findings(target=target) if f.severity != "note"] == []
