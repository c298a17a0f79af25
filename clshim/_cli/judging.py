"""The options that say how a run is judged and which reports are written, for the commands that share them."""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from clshim._errors import UsageError, unknown
from clshim._rulebook import chosen_rules
from clshim._settings import Settings

if TYPE_CHECKING:
    from clshim.advisor._engine import Report

FAILED = 3
_LEVELS = ("error", "warning", "note")

# Each is an option, and a module of `_reports` with `render(report) -> str`.
_FORMATS = {
    "json": "also write the report as JSON",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    judging = parser.add_argument_group("judging")
    judging.add_argument(
        "--target", metavar="NAME", help="judge as this kind of device, or by this calibration file"
    )
    for option, summary in (("--select", "run only these rules"), ("--ignore", "leave these rules out")):
        judging.add_argument(
            option, metavar="RULES", action="extend", type=_names, help=f"{summary} (comma-separated)"
        )
    judging.add_argument(
        "--fail-on", metavar="LEVEL", help="exit 3 on a finding this severe: error, warning or note"
    )
    output = parser.add_argument_group("output")
    output.add_argument("--all", action="store_true", help="show every finding, not only the first few")
    for name, summary in _FORMATS.items():
        output.add_argument(f"--{name}", metavar="FILE", type=Path, help=summary)
    output.add_argument("--log", action="store_true", help="show each call with its timing on stderr")
    output.add_argument("--log-file", metavar="FILE", type=Path, help="write each call as a line of JSON")


def prepare(args: argparse.Namespace, inputs: Sequence[Path]) -> Settings:
    """Refuses whatever would otherwise fail only after the program has run."""
    given = {
        "target": args.target,
        "select": args.select and tuple(args.select),
        "ignore": args.ignore and tuple(args.ignore),
        "fail_on": args.fail_on,
    }
    settings = replace(Settings(), **{name: value for name, value in given.items() if value is not None})
    if settings.fail_on not in (None, *_LEVELS):
        raise unknown("level", str(settings.fail_on), _LEVELS)
    chosen_rules(settings)
    if settings.target is not None:
        from clshim._devices import find_target

        find_target(settings.target)
    check_outputs([getattr(args, name) for name in (*_FORMATS, "log_file")], inputs)
    return settings


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.is_char_device() or path.is_fifo():
            continue
        if path.resolve() in taken or path.suffix == ".py":
            raise UsageError(
                f"will not write a report over {path}, which is a program, an input or another output"
            )
        taken.add(path.resolve())
        existed = os.path.lexists(path)
        try:
            path.open("a").close()  # An earlier report stays until there is a new one.
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        if not existed:
            path.unlink()


def deliver(report: "Report", args: argparse.Namespace, stream: TextIO | None) -> int:
    """Write every report that was asked for, and return the exit status that the findings call for."""
    from clshim._reports import terminal, text
    from clshim.advisor import Severity

    if stream is not None:
        with suppress(OSError):  # A closed pipe or a full disk is no reason to lose the other reports.
            terminal.write(text.lines(report, show_all=args.all), stream)
    failures = []
    for name in _FORMATS:
        if path := getattr(args, name):
            try:
                path.write_text(import_module(f"clshim._reports.{name}").render(report), encoding="utf-8")
            except OSError as error:
                failures.append(f"cannot write {path}: {error.strerror}")
    if failures:
        raise UsageError("; ".join(failures))
    level = report.settings.fail_on
    return FAILED if level and report.failures(Severity(level)) else 0


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()
