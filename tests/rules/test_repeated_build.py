import pytest
from waste import SETUP, only, related

RULE = "repeated-build"

QUIET = {
    "different sources from one line": 'for n in range(4): cl.Program(ctx, f"{SOURCE}// {n}").build()',
    "different options": 'for n in range(4): cl.Program(ctx, SOURCE).build(f"-DN={n}")',
    "a header that changes": """
import os
os.chdir(os.path.dirname(__file__))
for n in range(4):
    with open("n.h", "w") as header:
        header.write(f"#define N {n}\\n")
    cl.Program(ctx, '#include "n.h"' + SOURCE).build(["-I", os.getcwd()])
""",
    "a single repeat in a second context": "cl.Program(cl.Context(ctx.devices), SOURCE).build()",
}


def test_fires_once_at_the_build(traced):
    program = traced(SETUP + "for _ in range(4):\n    cl.Program(ctx, SOURCE).build().twice  # here")
    finding = only(program, RULE)
    assert (finding.severity, finding.count) == ("warning", 4)
    assert list(related(finding)) == ["first built here"]


def test_a_context_for_each_call_is_one_finding_with_its_builds(traced):
    body = """
for _ in range(4):
    own = cl.Context(ctx.devices)  # here
    cl.Program(own, SOURCE).build()  # build
"""
    finding = only(traced(SETUP + body), RULE)
    assert (finding.severity, finding.count) == ("warning", 4)
    assert related(finding) == {"built again here": "build"}


def test_a_library_that_rebuilds_is_one_finding_for_all_its_callers(traced, tmp_path):
    installed = tmp_path / "site-packages"
    installed.mkdir()
    (installed / "filters.py").write_text(
        "import pyopencl as cl\ndef blur(ctx, source):\n    cl.Program(ctx, source).build()  # inside\n"
    )
    body = f"""
import sys; sys.path.append({str(installed)!r})
import filters
filters.blur(ctx, SOURCE)  # here
filters.blur(ctx, SOURCE), filters.blur(ctx, SOURCE)  # again
"""
    finding = only(traced(SETUP + body), RULE)
    assert related(finding).items() >= {"built again here": "again", "inside filters": "inside"}.items()
    assert "only filters can fix this" in finding.fix


@pytest.mark.parametrize("body", QUIET.values(), ids=list(QUIET))
def test_stays_quiet(traced, body):
    assert traced(SETUP + body).findings(RULE) == []
