"""Turns what rules say a fix removes into seconds, so that no two findings claim the same time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from clshim._model.run import Run
from clshim.advisor._findings import Finding, Saving, rank
from clshim.advisor._target import Target


def priced(findings: Iterable[Finding], run: Run, target: Target) -> list[Finding]:
    findings = list(findings)
    if not any(finding.saving for finding in findings):
        return findings
    unclaimed = run._timeline.cost.copy()

    def claim(saving: Saving) -> float | None:
        indices = np.unique(np.array([command.index for command in saving.commands], np.intp))
        devices = {command.queue.device for command in saving.commands if command.queue} or set(run.devices)
        if not all(map(target.ran_on, devices)):
            return saving.calibrated
        share = min(max(saving.share, 0.0), 1.0)
        whole, left = float(run._timeline.cost[indices].sum()), float(unclaimed[indices].sum())
        unclaimed[indices] *= 1 - share
        return max(left * share + saving.seconds * (left / whole if whole else 1.0), 0.0)

    def precedence(finding: Finding) -> tuple[int, float]:
        saving = finding.saving
        return rank(finding.severity), -(
            run.cost(saving.commands) * saving.share + saving.seconds
        ) if saving else 0

    return [
        replace(finding, saving_seconds=claim(finding.saving)) if finding.saving else finding
        for finding in sorted(findings, key=precedence)
    ]
