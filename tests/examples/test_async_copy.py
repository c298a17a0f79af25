from pathlib import Path

from programs import ROOT

from clshim.testing import trace

FOLDER = ROOT / "examples" / "async-copy"


def test_each_of_the_three_mistakes_is_an_error_in_the_kernel_file():
    findings = trace(FOLDER / "before.py").findings()
    assert {(f.rule, f.severity, Path(f.file), f.line) for f in findings} == {
        ("async-copy-misuse", "error", ROOT.resolve() / "kernels" / "centre_wrong.cl", 8)
    }
    for words in ("uninitialised event", "differs between work-items", "never waited for"):
        assert sum(words in finding.message for finding in findings) == 1


def test_the_correct_copy_draws_a_note_and_the_plain_one_nothing():
    corrected, after = trace(FOLDER / "corrected.py"), trace(FOLDER / "after.py")
    assert [(f.rule, f.severity) for f in corrected.findings(target="nvidia")] == [
        ("async-copy-no-gain", "note")
    ]
    assert after.findings(target="nvidia") == []
    assert corrected.stdout == after.stdout
