"""Many small transfers where a few large ones would do."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from clshim.advisor import (
    Command,
    Finding,
    KiB,
    Location,
    MapFlags,
    Memory,
    Op,
    Related,
    Run,
    Saving,
    Severity,
    Target,
    format_bytes,
    group_by,
    inside_library,
    plural,
)

SUPERSEDES = (
    *("redundant-upload", "round-trip", "buffer-churn", "needless-sync", "dropped-event", "no-overlap"),
    *("map-copies", "wasteful-map-flags", "svm-map-cost", "pageable-transfer", "copy-on-shared-memory"),
)

_FEW = 3
_ONE_WORK_GROUP = 256

_SEND = """Gather the pieces in one host array and send it once. For rows with gaps, use a rect copy.
cl.enqueue_copy(queue, buffer, np.concatenate(pieces))"""
_FETCH = """Fetch it all at once and index it on the host. For rows with gaps, use a rect copy.
whole = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
cl.enqueue_copy(queue, whole, buffer)"""
_WHOLE_ARRAY = """Work on a NumPy array, and transfer it whole. Many small arrays can be slices of one.
on_host = on_device.get()
on_device.set(on_host)  # only if you changed it"""
_BATCH = """If the items do not depend on each other, send them all, launch once, and fetch all results.
cl.enqueue_copy(queue, buffer, items)
kernel(queue, (items.size,), None, buffer)
cl.enqueue_copy(queue, results, buffer)"""


@dataclass
class _Pass:
    """Uploads, then launches, then downloads."""

    uploads: list[Command] = field(default_factory=list)
    launches: list[Command] = field(default_factory=list)
    downloads: list[Command] = field(default_factory=list)


def check(
    run: Run, target: Target, *, max_bytes: int = 32 * KiB, min_count: int = 200, min_burst: int = 8
) -> Iterator[Finding]:
    transfers = [c for c in run.of(Op.WRITE, Op.READ, Op.MAP, Op.CREATE_MEMORY) if c.accesses]
    if sum(command.size <= max_bytes for command in transfers) < min_count:
        return
    ordered = sorted([*transfers, *run.of(Op.LAUNCH)], key=lambda command: command.index)
    threads = group_by(ordered, lambda command: command.thread).values()

    bursts: dict[Location, list[list[Command]]] = {}
    items: dict[Location, list[_Pass]] = {}
    for commands in threads:
        carried: set[Memory] = set()
        for step, mergeable in _passes(commands, max_bytes, min_burst):
            for burst in mergeable:
                bursts.setdefault(burst[0].site.location, []).append(burst)
            if step.uploads and step.downloads and _is_one_item(step, carried, max_bytes) and not mergeable:
                items.setdefault(step.uploads[0].site.location, []).append(step)

    for found in bursts.values():
        if sum(map(len, found)) >= min_count:
            yield _merge_them(found, target)
    for steps in items.values():
        if sum(len(step.uploads) + len(step.downloads) for step in steps) >= min_count and _bring_new_data(
            steps
        ):
            yield _batch_them(steps, target)


def _sends(command: Command) -> bool:
    if command.op is Op.MAP:
        return command.mapping is not None and command.mapping.flags != MapFlags.READ
    return command.op is not Op.READ


def _passes(
    commands: list[Command], max_bytes: int, min_burst: int
) -> Iterator[tuple[_Pass, list[list[Command]]]]:
    """Each pass, with the bursts that ended during it. A burst is what no launch separates."""
    step = _Pass()
    since_launch: list[Command] = []
    mergeable: list[list[Command]] = []
    for command in commands:
        launch = command.op is Op.LAUNCH
        sends = not launch and _sends(command)
        if step.launches and (sends or (launch and step.downloads)):
            yield step, mergeable
            step, mergeable = _Pass(), []
        (step.launches if launch else step.uploads if sends else step.downloads).append(command)
        if launch:
            if len(since_launch) > _FEW:
                mergeable += _mergeable(since_launch, min_burst)
            since_launch.clear()
        elif command.size <= max_bytes:
            since_launch.append(command)
    yield step, mergeable + list(_mergeable(since_launch, min_burst))


def _mergeable(burst: list[Command], min_burst: int) -> Iterator[list[Command]]:
    """What each line could merge, and then what lines with a transfer or two each could merge together."""
    scattered: list[Command] = []
    for commands in group_by(burst, lambda command: command.site.location).values():
        places = _places(commands)
        one_buffer = len({memory for memory, _ in places}) == 1
        if len(places) >= min_burst or (len(places) > _FEW and one_buffer and _sends(commands[0])):
            yield commands
        else:
            scattered += commands
    for commands in group_by(scattered, _sends).values():
        if len(_places(commands)) >= min_burst:
            yield commands


def _places(commands: list[Command]) -> set[tuple[Memory, int]]:
    """Going back to the same bytes, as a poll does, is nothing that one larger transfer could replace."""
    return {(command.accesses[0].memory.root, command.accesses[0].start) for command in commands}


def _is_one_item(step: _Pass, carried: set[Memory], max_bytes: int) -> bool:
    """Whether the kernels work on the little that was sent, and not on state that an earlier pass left."""
    moved = [command.size for command in (*step.uploads, *step.downloads)]
    fresh = {command.accesses[0].memory for command in step.uploads}
    independent = bool(step.launches) and max(moved) <= max_bytes
    for launch in step.launches:
        work_items = prod(launch.invocation.grid.global_size) if launch.invocation else 0
        reads = {access.memory for access in launch.accesses if access.reads}
        independent &= work_items <= max(sum(moved), _ONE_WORK_GROUP) and not (reads - fresh) & carried
        fresh |= {access.memory for access in launch.accesses if access.writes}
    carried |= {access.memory for launch in step.launches for access in launch.accesses if access.writes}
    return independent


def _bring_new_data(steps: list[_Pass]) -> bool:
    """Not a flag that is reset each time, and not the last result sent back."""
    sent = Counter(tuple(command.digest for command in step.uploads) for step in steps)
    if any(None in digests for digests in sent):
        return all(sum(command.size for command in step.uploads) > 8 for step in steps)
    fed_back = sum(
        not {c.digest for c in earlier.downloads}.isdisjoint(c.digest for c in later.uploads)
        for earlier, later in pairwise(steps)
    )
    return len(sent) > _FEW and 2 * fed_back < len(steps)


def _merge_them(bursts: list[list[Command]], target: Target) -> Finding:
    commands = [command for burst in bursts for command in burst]
    first = commands[0]
    mapped = first.op is Op.MAP
    between = f", {len(commands) // len(bursts):,} at a time" if len(bursts) > 1 else ""
    fix = _SEND if _sends(first) else _FETCH
    if first.site.library == "pyopencl.array":
        fix = _WHOLE_ARRAY
    elif first.site.library:
        fix = (
            f"Each call into {first.site.library} here moves a piece of its own. "
            "Hand it whole arrays, or work on a NumPy copy and send that back once."
        )
    return _finding(
        commands,
        f"{plural(len(commands), 'small map' if mapped else 'small transfer')} could be merged{between}",
        "a map and its unmap cost two calls, so mapping is no cheaper than copying" if mapped else "",
        fix,
        _saving(bursts, [], target),
    )


def _batch_them(steps: list[_Pass], target: Target) -> Finding:
    commands = [command for step in steps for command in (*step.uploads, *step.downloads)]
    launches = [launch for step in steps for launch in step.launches]
    library = commands[0].site.library
    return _finding(
        commands,
        f"a loop uploads, launches and downloads one small item at a time, {len(steps):,} times",
        "",
        f"If the items do not depend on each other, hand {library} all of them in one array."
        if library
        else _BATCH,
        _saving(list(group_by(commands, lambda command: command.site).values()), launches, target),
    )


def _saving(groups: list[list[Command]], launches: list[Command], target: Target) -> Saving:
    """Each group becomes one transfer. Only a calibration tells how long that takes for all of its bytes."""
    small = [command for group in groups for command in group]
    vanishing = [*_with_unmaps(small), *launches]
    if calibration := target.profile(small[0].accesses[0].memory.device).calibration:

        def price(transfers: Iterable[tuple[bool, int]]) -> float | None:
            total = 0.0
            for (sends, size), count in Counter(transfers).items():
                each = calibration.write_seconds(size) if sends else calibration.read_seconds(size)
                if each is None:
                    return None
                total += count * each
            return total

        now = price((_sends(command), command.size) for command in small)
        merged = price((_sends(group[0]), sum(command.size for command in group)) for group in groups)
        launch = calibration.launch_seconds()
        if now is not None and merged is not None and launch is not None:
            calibrated = max(now + launch * len(launches) - merged, 0.0)
            return Saving(vanishing, seconds=-merged, calibrated=calibrated)
    return Saving(vanishing, share=1 - len(groups) / len(small))


def _finding(commands: list[Command], message: str, remark: str, fix: str, saving: Saving) -> Finding:
    site, total = commands[0].site, sum(command.size for command in commands)
    others = list(dict.fromkeys(c.site.location for c in commands if c.site.location != site.location))
    sizes = f"{format_bytes(total)} in all and {format_bytes(total / len(commands))} each"
    return Finding(
        severity=Severity.WARNING,
        location=site.location,
        count=len(commands),
        message=message,
        evidence=f"{sizes}: at that size a call's fixed cost outweighs its bytes"
        + (f"; {remark}" if remark else ""),
        fix=fix,
        related=(*(Related(other, "also transferred here") for other in others[:5]), *inside_library(site)),
        commands=_with_unmaps(commands),
        saving=saving,
    )


def _with_unmaps(commands: list[Command]) -> list[Command]:
    unmaps = [c.mapping.unmapped for c in commands if c.op is Op.MAP and c.mapping and c.mapping.unmapped]
    return [*commands, *unmaps]
