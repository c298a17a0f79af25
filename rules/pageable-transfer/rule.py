"""Repeated large transfers from or to memory that the driver has to pin or stage each time."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median

from clshim.advisor import (
    Command,
    Finding,
    KiB,
    MiB,
    Op,
    Profile,
    Run,
    Saving,
    Severity,
    Target,
    Traffic,
    format_bytes,
    group_by,
    placement,
    plural,
    traffic,
)

_STAGING = """\
staging = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, array.nbytes)
both_ways = cl.map_flags.READ | cl.map_flags.WRITE
pinned, _ = cl.enqueue_map_buffer(queue, staging, both_ways, 0, array.shape, array.dtype)"""
_COPY = {
    False: "cl.enqueue_copy(queue, buffer, pinned)  # in the loop, with the data produced in `pinned`",
    True: "cl.enqueue_copy(queue, pinned, buffer)  # in the loop; the next pass overwrites `pinned`",
}
_ARRAY_COPY = {
    False: "on_device.set(pinned)  # in the loop, with the data produced in `pinned`",
    True: "on_device.get(ary=pinned)  # in the loop; the next pass overwrites `pinned`",
}


def check(
    run: Run, target: Target, *, min_size: int = 512 * KiB, min_count: int = 5, warn_bytes: int = 16 * MiB
) -> Iterator[Finding]:
    profiles = {device: target.profile(device) for device in run.devices}
    helped = {device for device, p in profiles.items() if p.pinning_helps and not p.shared_memory}
    if not helped:
        return
    large = (c for c in (*run.uploads, *run.of(Op.READ)) if c.size >= min_size and c.mapping is None)
    repeated: list[Command] = []
    for (_, device), commands in group_by(large, lambda c: (c.site, c.accesses[0].memory.device)).items():
        if device in helped:
            again = _repeats([c for c in commands if _crosses_the_bus(c, profiles[device])])
            repeated += again if len(again) >= min_count else ()
    groups = traffic((c.accesses[0].memory.root, c, c.size) for c in repeated)
    for group in group_by(groups, _cause).values():
        transfers = max(group, key=lambda transfers: transfers.size)
        transfers = replace(
            transfers,
            size=sum(part.size for part in group),
            commands=[command for part in group for command in part.commands],
        )
        yield _finding(run, transfers, profiles[transfers.memories[0].device], warn_bytes)


def _cause(transfers: Traffic) -> Hashable:
    """How a library transfers is one choice, however many lines call it."""
    site = transfers.site
    return (site.library, transfers.memories[0].device) if site.third_party else id(transfers)


def _crosses_the_bus(command: Command, profile: Profile) -> bool:
    """A USE_HOST_PTR buffer's own host memory is in the driver's hands already."""
    memory = command.accesses[0].memory.root
    own = memory.address <= command.address < memory.address + memory.size
    return not own and not placement(memory, profile).on_host


def _repeats(commands: list[Command]) -> list[Command]:
    """Leave out a set-up loop, which fills each of several lasting buffers, or parts of one, just once."""
    places = Counter((c.accesses[0].memory.root, c.accesses[0].start) for c in commands)

    def repeats(command: Command) -> bool:
        access = command.accesses[0]
        memory = access.memory.root
        replaced = memory.ended is not None and memory.ended <= commands[-1].index + 1
        return replaced or places[memory, access.start] > 1

    again = list(filter(repeats, commands))
    return commands if 2 * len(again) > len(commands) else again


def _finding(run: Run, transfers: Traffic, profile: Profile, warn_bytes: int) -> Finding:
    library, commands = transfers.site.library, transfers.commands
    reads = [command for command in commands if command.op is Op.READ]
    # A new array can get the address of the one before it, so only a change of address tells.
    fresh = 2 * sum(one.address != other.address for one, other in pairwise(reads)) > len(reads)
    directions = sorted({command.op is Op.READ for command in commands})
    way = " and ".join("to" if down else "from" for down in directions)
    theirs = library not in (None, "pyopencl.array")
    if theirs:
        advice = f"Give {library} a pinned array. If it transfers a copy of its own, only it can fix this."
        code = [_STAGING]
    else:
        advice = "Map one staging buffer before the loop, keep it mapped, and use it as the host array."
        code = [_STAGING, *((_ARRAY_COPY if library else _COPY)[down] for down in directions)]
    return Finding(
        severity=Severity.WARNING if transfers.size >= warn_bytes and not theirs else Severity.NOTE,
        location=transfers.site.location,
        count=len(commands),
        message=f"{plural(len(commands), 'large transfer')} go {way} ordinary, pageable host memory",
        evidence=f"{format_bytes(transfers.size)} in all, which the driver has to pin or stage each time"
        + (
            "; downloads keep landing in other memory, and pages that are new are slower still"
            if fresh
            else ""
        ),
        fix="\n".join([advice, *code]),
        related=transfers.related("also transferred here"),
        commands=commands,
        saving=_saving(run, transfers, profile, fresh),
    )


def _saving(run: Run, transfers: Traffic, profile: Profile, fresh: bool) -> Saving | None:
    """The transfers stay, so it takes a calibration, or pinned ones in the run, to tell what they become."""
    calibration = profile.calibration
    if calibration is None:
        pinned = _at_pinned_speed(run, transfers)
        return None if pinned is None else Saving(transfers.commands, seconds=-pinned)
    pageable = pinned = 0.0
    for (op, size), count in Counter((command.op, command.size) for command in transfers.commands).items():
        if op is Op.READ:
            now, then = (
                calibration.read_seconds(size, fresh=fresh),
                calibration.read_seconds(size, pinned=True),
            )
        else:
            now, then = calibration.write_seconds(size), calibration.write_seconds(size, pinned=True)
        if now is None or then is None:
            return None
        pageable, pinned = pageable + count * now, pinned + count * then
    return Saving(transfers.commands, seconds=-pinned, calibrated=max(pageable - pinned, 0.0))


def _at_pinned_speed(run: Run, transfers: Traffic) -> float | None:
    """Going by the run's pinned transfers in the same direction that are about as large."""
    device, seconds = transfers.memories[0].device, 0.0
    for down, commands in group_by(transfers.commands, lambda command: command.op is Op.READ).items():
        size = sum(command.size for command in commands)
        pinned = (c for c in run.of(Op.READ if down else Op.WRITE) if c.mapping)
        alike = (
            c for c in pinned if c.accesses[0].memory.device is device and 2 * c.size * len(commands) >= size
        )
        speeds = [c.size / took for c in alike if (took := _device_seconds(run, c))]
        if not speeds:
            return None
        seconds += size / median(speeds)
    return seconds


def _device_seconds(run: Run, command: Command) -> float:
    times = run.times(command)
    return 0.0 if times.start is None or times.end is None else times.end - times.start
