"""Identifies the text of a Python file, so that a reader can tell whether its copy is the one that ran."""

from collections.abc import Iterable

from xxhash import xxh3_64_intdigest


def digest_lines(lines: Iterable[str]) -> int:
    """Of lines as `linecache` gives them: decoded, and with newlines made uniform."""
    return xxh3_64_intdigest("".join(lines).encode(errors="replace"))
