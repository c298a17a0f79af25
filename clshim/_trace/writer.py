"""Appends records to a mapped file, so that they outlive a process that is killed or crashes."""

from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from mmap import mmap
from pathlib import Path
from threading import RLock

from clshim._trace.framing import HEADER, LENGTHS, WINDOW, encode, frame, round_up
from clshim._trace.records import BlindSpot, Record

_SPARE = 1024
"""Room kept after the window, to say why recording stopped even when the disk is full."""


class Writer:
    """Safe to use from threads, finalisers and signal handlers: writing to an mmap holds the GIL."""

    def __init__(self, path: Path, limit: int) -> None:
        self.stopped = False
        self._path = path
        self._limit = limit
        self._lock = RLock()
        self._backlog: list[bytes] = []
        self._start = self._end = 0
        FileIO(path, "x").close()
        try:
            self._window = self._map(min(WINDOW, limit - _SPARE))
        except OSError:
            path.unlink()
            raise
        self._window.write(HEADER)

    def append(self, record: Record) -> None:
        body = encode(record)
        try:
            self._window.write(LENGTHS[len(body)] + body)
        except (ValueError, IndexError):  # The window is full or closed, or the record is long.
            self._append_slowly(frame(record))

    def close(self) -> None:
        with self._lock:
            if not self.stopped:
                self.stopped = True
                used = self._start + self._window.tell()
                self._window.close()
                append_at(self._path, used, [])

    def _append_slowly(self, data: bytes) -> None:
        with self._lock:
            if self.stopped:
                return
            self._backlog.append(data)
            if len(self._backlog) > 1:  # A finaliser interrupted the loop below, which will get to it.
                return
            try:
                while self._backlog and not self.stopped:
                    self._place(self._backlog[0])
                    del self._backlog[0]
            finally:
                self._backlog.clear()

    def _place(self, data: bytes) -> None:
        with suppress(ValueError):
            self._window.write(data)
            return
        used = self._start + self._window.tell()
        self._window.close()
        size = round_up(len(data))
        if self._end + size > self._limit:
            self._stop(used, f"the trace reached its limit of {self._limit:,} bytes (--max-trace-size)")
            return
        try:
            window = self._map(size)
        except OSError as error:
            self._stop(used, f"the trace could not grow ({error.strerror})")
        else:
            window.write(data)
            self._window = window

    def _map(self, size: int) -> mmap:
        # The file is opened afresh because a program may close descriptors that it does not know.
        with FileIO(self._path, "r+") as file:
            file.seek(self._end)
            # Real zeros and no hole: touching a mapped hole on a full disk kills the process with SIGBUS.
            zeros = memoryview(bytes(size + _SPARE))
            while zeros:
                zeros = zeros[file.write(zeros) :]
            window = mmap(file.fileno(), size, offset=self._end)
        self._start, self._end = self._end, self._end + size
        return window

    def _stop(self, position: int, reason: str) -> None:
        self.stopped = True
        with suppress(OSError):
            note = BlindSpot(f"Recording stopped early, and the program went on: {reason}.", gap=True)
            append_at(self._path, position, [note])


def append_at(path: Path, position: int, records: Iterable[Record]) -> None:
    """Replace the padding after `position`, in a trace that no process writes to any more."""
    with FileIO(path, "r+") as file:
        file.seek(position)
        file.write(b"".join(map(frame, records)))
        file.truncate()
