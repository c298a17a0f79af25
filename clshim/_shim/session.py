"""Starts and ends recordings. pyopencl is patched for as long as anything holds the shim."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from os import getpid
from platform import node
from threading import RLock
from time import time_ns

import pyopencl

from clshim._shim import content, events, hostptr, inflight, memories, patches, queues, recorder, sites
from clshim._shim.calls import maps, programs
from clshim._trace.files import new_path
from clshim._trace.framing import HEADER, frame
from clshim._trace.options import Options
from clshim._trace.records import BlindSpot, End, Gone, Process, Record
from clshim._trace.writer import Writer

_lock = RLock()
_holds = 0
_sinks: list[Callable[[Record], None]] = []
_options = Options()
_writer: Writer | None = None


def hold() -> None:
    """Patch pyopencl, so that objects are followed from their creation even while nothing is written."""
    global _holds
    with _lock:
        if not _holds:
            recorder.begin_epoch()
            try:
                patches.apply()
            except BaseException:
                patches.remove()
                raise
            recorder.active = True
        _holds += 1


def let_go() -> None:
    global _holds
    with _lock:
        _holds -= 1
        if not _holds:
            recorder.active = False
            patches.remove()
            _forget_unfinished()
            programs.forget()
            maps.forget_svm()


class Recording:
    """Records into memory from now until `stop()`, beside any other recording."""

    def __init__(self) -> None:
        hold()
        self._data = bytearray(HEADER)
        with _lock:
            content.forget()
            _attach(self._append)

    def so_far(self) -> bytes:
        """The trace up to now, in the format of a file."""
        _catch_up()
        return bytes(self._data) + frame(End(recorder.now(), open=True))

    def stop(self) -> bytes:
        trace = self.so_far()
        with _lock:
            _detach(self._append)
        let_go()
        return trace

    def _append(self, record: Record) -> None:
        self._data += frame(record)


def record_to_file(options: Options, elapsed: int) -> None:
    """Record a process that has run for `elapsed` ns, and each child that it forks into a file of its own."""
    global _options
    _options = options
    recorder.device_timing, recorder.hashing = options.device_timing, options.hashing
    hold()
    recorder.origin = recorder.clock() - elapsed
    try:
        _open_file(start=0)
    except OSError:
        let_go()
        raise
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forked)


def close_file() -> None:
    """At exit. Never waits: a command behind a user event may never finish."""
    if _writer is not None:
        with suppress(Exception):
            _catch_up()
            _writer.append(End(recorder.now()))
            _writer.close()
    recorder.active = False
    _forget_unfinished()


def _open_file(start: int | None = None) -> None:
    global _writer
    _writer = Writer(new_path(_options, getpid()), _options.limit)
    _attach(_writer.append, start)


def _forked() -> None:
    """Most forked children never call OpenCL, so the file is made at the first call."""
    global _lock, _writer
    _lock, _writer = RLock(), None
    _sinks.clear()
    _forget_unfinished(forked=True)
    recorder.begin_epoch()
    recorder.emit = _first_record_after_fork


def _first_record_after_fork(record: Record) -> None:
    if not isinstance(record, Gone):
        recorder.emit = recorder.discard
        _open_file()
        recorder.emit(record)


def _attach(sink: Callable[[Record], None], start: int | None = None) -> None:
    """Begin a trace with all that its records may refer to."""
    memories.bury()
    now = recorder.now()
    process = Process(
        _options.run,
        _options.job,
        recorder.text(node()),
        getpid(),
        recorder.text(sys.argv[0] if sys.argv else ""),
        recorder.text(os.path.abspath("")),
        time_ns() - now,
        pyopencl.VERSION_TEXT,
        recorder.device_timing,
        recorder.hashing,
        now if start is None else start,
    )
    for record in (
        process,
        *(BlindSpot(problem, gap=True) for problem in patches.problems),
        *recorder.threads.values(),
        *sites.files.values(),
        *sites.stacks.values(),
        *queues.definitions(),
        *memories.definitions(),
        *maps.definitions(),
    ):
        sink(record)
    _sinks.append(sink)
    _connect()
    recorder.begin_epoch()


def _detach(sink: Callable[[Record], None]) -> None:
    if sink in _sinks:  # Not so in a forked child.
        _sinks.remove(sink)
        _connect()


def _connect() -> None:
    sinks = tuple(_sinks)

    def emit(record: Record) -> None:
        for sink in sinks:
            sink(record)

    recorder.emit = sinks[0] if len(sinks) == 1 else emit


def _catch_up() -> None:
    try:
        memories.bury()
        events.collect(thoroughly=True)
    except Exception as error:
        recorder.fault(error)


def _forget_unfinished(*, forked: bool = False) -> None:
    events.forget(keep_alive=list(inflight.watched.values()) if forked else None)
    inflight.watched.clear()
    hostptr.forget()
