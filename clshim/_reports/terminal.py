"""Writes to a terminal or a file. Text from a program or a trace stays text."""

import os
import re
from collections.abc import Iterable
from typing import TextIO, TypeAlias

Line: TypeAlias = list[tuple[str, str]]
"""Pieces of text, each with the name of its style in rich."""

# Control characters, and those that reorder what follows.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.expandtabs(4))


def plain(lines: Iterable[Line]) -> str:
    return "".join("".join(printable(text) for text, _ in line).rstrip() + "\n" for line in lines)


def write(lines: Iterable[Line], stream: TextIO) -> None:
    """In colour on a terminal, and only there."""
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        stream.write(plain(lines))
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*((printable(text), style) for text, style in line)))
