"""Follows the host memory of non-blocking copies until the program has waited for them.

An upload's source is checked for changes before each wait. A download is fingerprinted after the wait
that completes it. The memory is held only while the program's own event holds it too.
"""

from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from clshim._shim import content, events, recorder
from clshim._shim.hostmem import Bytes
from clshim._shim.queues import QueueTag
from clshim._trace.records import Call, Fingerprint, Moment, Op

_MAX_WATCHED = 64


@dataclass(slots=True)
class _Watch:
    call: Call
    in_order: bool
    address: int
    data: Bytes
    event: Any
    sent: Fingerprint | None
    """None for a download."""
    checks_left: int = 3
    """An upload that finished may have done so by luck, with the wait for it still to come."""


watched: dict[int, _Watch] = {}


def watch(
    call: Call, queue: QueueTag, address: int, data: Bytes, event: Any, sent: Fingerprint | None
) -> None:
    if len(watched) >= _MAX_WATCHED:
        watched.pop(next(iter(watched)), None)
    copy = cl.Event.from_int_ptr(event.int_ptr, True)
    watched[call.id] = _Watch(call, queue.in_order, address, data, copy, sent)


def is_being_downloaded(address: int, size: int) -> bool:
    return any(other.sent is None for other in _overlapping(address, size))


def abandon(address: int, size: int) -> None:
    """Stop following memory that the device is about to write, or that is about to be unmapped."""
    for other in _overlapping(address, size):
        watched.pop(other.call.id, None)


def before_wait(wait: Call) -> None:
    for upload in list(watched.values()):
        if upload.sent is not None:
            whole = upload.sent.digest is not None and _covers(wait, upload)
            found = content.take(upload.call.id, Moment.RECHECK, upload.data, whole=whole)
            if content.differ(upload.sent, found):
                watched.pop(upload.call.id, None)
                recorder.emit(found)
            elif whole and found.sample is not None:
                recorder.emit(Fingerprint(0, Moment.RECHECK, found.overhead, None))


def after_wait(wait: Call) -> None:
    for copy in list(watched.values()):
        if wait.op is Op.DROP_EVENT:
            # pyopencl's destructor has yet to wait, and nothing of ours runs after it.
            done = copy.call.id in wait.waits
        elif events.is_running(copy.event):
            done = False
        elif copy.sent is None:
            content.of_transfer(copy.call.id, copy.call.stack, copy.data)
            done = True
        else:
            copy.checks_left -= 1
            done = copy.checks_left <= 0 or _covers(wait, copy)
        if done:
            watched.pop(copy.call.id, None)


def _covers(wait: Call, copy: _Watch) -> bool:
    same_queue = wait.queue == copy.call.queue and (copy.in_order or wait.op is Op.FINISH)
    return same_queue or copy.call.id in wait.waits


def _overlapping(address: int, size: int) -> list[_Watch]:
    return [
        w for w in list(watched.values()) if w.address < address + size and address < w.address + len(w.data)
    ]
