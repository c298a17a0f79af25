"""`clshim report`: judge a saved trace. It needs no OpenCL driver."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from clshim._cli import judging
from clshim._errors import UsageError
from clshim._model.load import load
from clshim._model.run import Run
from clshim._settings import Settings
from clshim._trace.files import find_traces, open_trace
from clshim.advisor._engine import Report, advise

_SLOW_TO_READ = 5_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", nargs="+", type=Path, metavar="TRACE", help="a folder from --trace, or files in it"
    )
    judging.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    paths, notices = find_traces(args.trace)
    settings = judging.prepare(args, paths)
    report = judge(paths, settings, notices)
    if args.log or args.log_file:
        from clshim._runner.follow import replay

        replay(paths, args.log, args.log_file, settings.own_packages)
    return judging.deliver(report, args, sys.stdout)


def judge(
    paths: Sequence[Path],
    settings: Settings,
    notices: Iterable[str] = (),
    on_load: Callable[[Path, Run], Iterable[str]] = lambda path, run: (),
) -> Report:
    """One unreadable file among others is a blind spot. `on_load` may add notices."""
    runs, spots = [], list(notices)
    with _progress(sum(path.stat().st_size for path in paths)) as advance:
        for path in paths:
            try:
                with open_trace(path) as file:
                    runs.append(load(file, str(path), settings.own_packages, advance))
            except UsageError as error:
                if path is paths[-1] and not runs:
                    raise
                spots.append(f"A process is missing: {error}.")
            else:
                spots += on_load(path, runs[-1])
        return advise(runs, settings, spots)


@contextmanager
def _progress(size: int) -> Iterator[Callable[[int], None]]:
    if size < _SLOW_TO_READ or not (sys.stderr and sys.stderr.isatty()):
        yield lambda read: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as progress:
        task = progress.add_task("Reading the trace", total=size * 1.5)  # The rules take about a third.

        def advance(read: int) -> None:
            progress.advance(task, read)
            if progress.tasks[0].completed > size * 0.98:
                progress.update(task, description="Running the rules")

        yield advance
