"""Buffers over overlapping host memory are in use together."""

from collections.abc import Iterator

from clshim.advisor import (
    Finding,
    Related,
    Run,
    Severity,
    Target,
    format_bytes,
    group_by,
    host_overlaps,
    inside_library,
)

SUPERSEDES = ("stale-host-ptr",)

_ONE_BUFFER = """Use one buffer over the whole array in both places, with offsets to reach its parts.
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=array)"""
_SEPARATE = """{} wraps the arrays that it is given, so give it ones that do not overlap.
second = array.copy()"""


def check(run: Run, target: Target) -> Iterator[Finding]:
    # A buffer from before the recording has no line, so the finding goes to the command.
    places = group_by(host_overlaps(run), lambda o: (o[1] if o[1].created else o[2]).site.location)
    for location, overlaps in places.items():
        older, newer, command = overlaps[0]
        shared = min(older.address + older.size, newer.address + newer.size) - max(
            older.address, newer.address
        )
        related = (
            [Related(older.site.location, "the other buffer was created here")] if older.site.known else []
        )
        if command.site.location != location:
            related.append(Related(command.site.location, "used here"))
        yield Finding(
            severity=Severity.ERROR,
            location=location,
            message=f"two USE_HOST_PTR buffers that share {format_bytes(shared)} are in use together",
            evidence="OpenCL leaves the result undefined. A driver may keep a copy of each, and then "
            "neither sees what is written to the other",
            fix=_SEPARATE.format(newer.site.library) if newer.site.library else _ONE_BUFFER,
            count=len(overlaps),
            related=(*related, *inside_library(newer.site)),
            commands=[c for buffer in {m: None for o in overlaps for m in o[:2]} for c in buffer.commands],
        )
