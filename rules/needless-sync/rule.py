"""Waits that only order work which its in-order queue orders anyway."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import attrgetter
from pathlib import PurePath

from clshim.advisor import (
    Access,
    Command,
    Finding,
    MemoryKind,
    Op,
    Related,
    Run,
    Saving,
    Severity,
    Site,
    Target,
    group_by,
    inside_library,
    plural,
)

_WAITS = (Op.WAIT, Op.FINISH)
_DEVICE_WORK = (Op.LAUNCH, Op.COPY, Op.FILL, Op.MARKER, Op.BARRIER)

_FIX = """The queue keeps the order by itself, so wait once, at the end. Time the loop as a whole.
for step in range(steps):
    kernel(queue, global_size, None, buffer)
queue.finish()"""


@dataclass(frozen=True, slots=True)
class _Stall:
    wait: Command
    before: Command
    after: Command


def check(
    run: Run, target: Target, *, min_count: int = 16, warn_count: int = 48, max_between: int = 16
) -> Iterator[Finding]:
    if run.has_gaps or len(run.of(*_WAITS)) < min_count:
        return
    for stalls in group_by(_stalls(run, max_between), lambda stall: stall.wait.site.location).values():
        if len(stalls) >= min_count:
            yield _finding(run, target, stalls, warn_count)


def _stalls(run: Run, max_between: int) -> Iterator[_Stall]:
    enqueued = sorted(
        (command for queue in run.queues for command in queue.commands), key=attrgetter("index")
    )
    # A batch is the commands, one after another, whose end the program learnt of from the same call.
    batches = [(wait, list(commands)) for wait, commands in groupby(enqueued, attrgetter("waited_by"))]
    batches_of = Counter(wait for wait, _ in batches)
    mapped = {mapping.memory.root for mapping in run.mappings if mapping.unmapped is None}
    by_pyopencl = cache(_is_pyopencls)

    @cache
    def host_can_see(accesses: tuple[Access, ...]) -> bool:
        roots = (access.memory.root for access in accesses)
        return any(r.address or r.handle_taken or r.kind is MemoryKind.GL or r in mapped for r in roots)

    for position, (wait, done) in enumerate(batches[:-1]):
        if wait is None or wait.op not in _WAITS or batches_of[wait] > 1 or len(done) > max_between:
            continue
        queue, (next_wait, following) = done[0].queue, batches[position + 1]
        if queue is None or not queue.in_order or queue.timestamps_read or queue.handle_taken:
            continue
        # A wait for an older event only keeps the queue from growing, and leaves the device busy.
        if next_wait is None or following[0].index < wait.index or following[0].op not in _DEVICE_WORK:
            continue
        # Until the next wait, another queue may be relying on this one.
        beyond = batches[position + 2][1][0] if position + 2 < len(batches) else next_wait
        if beyond.index < next_wait.index or any(command.queue is not queue for command in following):
            continue
        if not by_pyopencl(wait.site) and all(
            c.queue is queue and c.op in _DEVICE_WORK and not host_can_see(c.accesses) for c in done
        ):
            yield _Stall(wait, done[-1], following[0])


def _is_pyopencls(site: Site) -> bool:
    """Whether pyopencl chose to wait, as it does to keep an array's list of events short."""
    inside = [frame.function for frame in site.frames if "pyopencl" in PurePath(frame.file).parts[-2:-1]]
    return inside not in ([], ["finish"])


def _finding(run: Run, target: Target, stalls: list[_Stall], warn_count: int) -> Finding:
    first = stalls[0]
    site = first.wait.site
    following = first.after.site.location
    return Finding(
        severity=Severity.WARNING if len(stalls) >= warn_count and _is_users(site) else Severity.NOTE,
        location=site.location,
        count=len(stalls),
        message=f"{plural(len(stalls), 'wait')} had only device work on the same in-order queue after them",
        evidence="each leaves the device idle until the host has woken up and enqueued more",
        fix=_FIX
        if _is_users(site)
        else f"{site.library} waits here. Unless it has an option not to, only the library can fix this.",
        related=(
            *([Related(following, "the work that follows")] if following != site.location else []),
            *inside_library(site),
        ),
        commands=[stall.wait for stall in stalls],
        saving=_saving(run, target, stalls),
    )


def _is_users(site: Site) -> bool:
    return site.library in (None, "pyopencl.array")


def _saving(run: Run, target: Target, stalls: list[_Stall]) -> Saving | None:
    """Without the waits, the slower of host and device sets the pace, and the other's idle time goes."""
    queue = stalls[0].before.queue
    if queue is None:
        return None
    calibration = target.profile(queue.device).calibration
    each = calibration.wait_seconds() if calibration else None
    calibrated = None if each is None else each * len(stalls)

    sample = stalls[:: len(stalls) // 1000 + 1]
    host_idle = device_idle = 0.0
    for stall in sample:
        wait, end, start = run.times(stall.wait), run.times(stall.before).end, run.times(stall.after).start
        if end is None or start is None or wait.returned is None:
            return None if calibrated is None else Saving(seconds=calibrated, calibrated=calibrated)
        host_idle += wait.returned - wait.called
        device_idle += start - end
    seconds = min(host_idle, device_idle) * len(stalls) / len(sample)
    if host_idle < device_idle:
        return Saving(seconds=seconds, calibrated=calibrated)
    # The calls that keep the device idle, such as a kernel lookup, may be another finding's too.
    delays = [c for stall in stalls for c in run.commands[stall.wait.index + 1 : stall.after.index]]
    cost = run.cost(delays)
    return Saving(delays, min(seconds / cost, 1.0) if cost else 0.0, max(seconds - cost, 0.0), calibrated)
