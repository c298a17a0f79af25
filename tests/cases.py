"""Runs many small cases as one traced program, which is far quicker than a program for each."""

from dataclasses import dataclass
from textwrap import dedent, indent

from programs import PRELUDE, write_program

from clshim import testing


@dataclass
class Verdict:
    findings: list
    marked: dict
    """The lines of the case that end in `# here`, and those that end in `# related`."""


def judge_cases(folder, rule, setup, cases):
    """Each case becomes a function, and has its verdict under its name."""
    text, lines = PRELUDE + dedent(setup), {}
    for name, body in cases.items():
        first = text.count("\n") + 1
        text += f"def case():\n{indent(dedent(body), '    ')}\ncase()\nqueue.finish()\n"
        lines[name] = range(first, text.count("\n") + 1)
    run = testing.trace(write_program(folder / "cases.py", text, prelude=""))
    assert not any(process.has_gaps for process in run.runs)
    findings, source = run.findings(rule), text.split("\n")
    assert all(any(finding.line in span for span in lines.values()) for finding in findings)
    return {
        name: Verdict(
            [finding for finding in findings if finding.line in span],
            {mark: [n for n in span if source[n - 1].endswith(f"# {mark}")] for mark in ("here", "related")},
        )
        for name, span in lines.items()
    }


def assert_one_error(verdict):
    (finding,) = verdict.findings
    assert (finding.severity, [finding.line]) == ("error", verdict.marked["here"])
    assert set(verdict.marked["related"]) <= {related.line for related in finding.related}
