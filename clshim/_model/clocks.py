"""Puts device timestamps on the host's clock, and throws out those that cannot be true."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

_DRIFT = 1e-4
"""How fast two clocks can part. Quartz and NTP's slewing stay well within it."""

_SLACK = 1e6
"""Drivers take the stages from different clocks, so that they can be out of order by a little, in ns."""


@dataclass
class DeviceTimes:
    """One device's raw timestamps in ns, a row for each stage from queued to complete, and whose they are."""

    indices: NDArray[np.int64]
    stages: NDArray[np.int64]


def align(times: DeviceTimes, called: Floats, end_of_run: float) -> tuple[NDArray[np.int64], Floats]:
    """The commands with believable timestamps, and those timestamps in seconds of host time.

    Drivers use different clocks, and few can tell the offset. But a command is queued during its call,
    so `queued - called` is never less than the offset, and comes close to it for the quickest calls.
    """
    indices, raw = times.indices, times.stages
    sane = (raw[0] > 0) & (raw[3] >= raw[2]) & (raw[2] - raw[0] >= -_SLACK)
    if not sane.any():
        return indices[sane], raw[:, sane].astype(np.float64)
    raw -= np.median(raw[0, sane]).astype(np.int64)  # A float cannot hold wall-clock nanoseconds.

    gap = raw[0] / 1e9 - called[indices]
    sane &= np.abs(gap - np.median(gap[sane])) < 1 + end_of_run
    keep = np.flatnonzero(sane)
    keep = keep[np.argsort(called[indices[keep]], kind="stable")]
    indices, gap, stages = indices[keep], gap[keep], raw[:, keep] / 1e9

    drift = called[indices] * _DRIFT
    from_earlier = np.minimum.accumulate(gap - drift) + drift
    from_later = np.minimum.accumulate((gap + drift)[::-1])[::-1] - drift
    stages -= np.minimum(from_earlier, from_later)
    np.maximum(stages[2], stages[0], out=stages[2])
    np.maximum(stages[3], stages[2], out=stages[3])
    np.clip(stages[1], stages[0], stages[2], out=stages[1])

    possible = stages[3] <= end_of_run * 1.01 + 1
    return (indices, stages) if possible.all() else (indices[possible], stages[:, possible])
