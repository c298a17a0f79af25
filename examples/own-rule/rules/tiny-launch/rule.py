from math import prod

from clshim.advisor import Finding, Op, Severity, group_by


def check(run, target, *, min_count=100):
    launches = [c for c in run.of(Op.LAUNCH) if prod(c.invocation.grid.global_size) == 1]
    for location, commands in group_by(launches, lambda command: command.site.location).items():
        if len(commands) >= min_count:
            yield Finding(
                severity=Severity.WARNING,
                location=location,
                count=len(commands),
                message=f"{len(commands)} launches have one work-item each",
                fix="Launch once, over all the items.\nkernel(queue, (count,), None, buffer)",
                commands=commands,
            )
