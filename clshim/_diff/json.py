"""A comparison for programs. A later release may add fields; `format` goes up only if one changes."""

import json
from dataclasses import asdict
from typing import Any

from clshim._diff.comparison import Comparison, Usage
from clshim._reports.json import describe_finding

FORMAT = 1


def render(comparison: Comparison) -> str:
    before, after = (
        {
            "working_seconds": comparison.working_seconds[side],
            "call_seconds": comparison.call_seconds[side],
            "totals": asdict(report.totals),
        }
        for side, report in enumerate((comparison.before, comparison.after))
    )
    document = {
        "format": FORMAT,
        "before": before,
        "after": after,
        "predicted_saving_seconds": comparison.predicted_saving,
        "actual_saving_seconds": comparison.actual_saving,
        "fixed": list(map(describe_finding, comparison.fixed)),
        "new": list(map(describe_finding, comparison.new)),
        "remaining": [
            {"before": describe_finding(was), "after": describe_finding(now)}
            for was, now in comparison.remaining
        ],
        "lines": [{"before": _line(c.before), "after": _line(c.after)} for c in comparison.lines],
        "caveats": list(comparison.caveats),
    }
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _line(usage: Usage | None) -> dict[str, Any] | None:
    if usage is None:
        return None
    return {
        "file": usage.location.file,
        "line": usage.location.line,
        "source": usage.location.text,
        "calls": usage.calls,
        "bytes": usage.bytes,
        "seconds": usage.seconds,
    }
