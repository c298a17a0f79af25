"""The commands of a trace as it is replayed, by call id, with their raw times."""

from array import array
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from clshim._model.clocks import DeviceTimes
from clshim._model.commands import Command
from clshim._model.objects import Device
from clshim._trace.records import Timestamps

_MAX_ID_GAP = 1 << 20
_NOT_OFFERED = -(1 << 61)


class Ledger:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.called, self.elapsed = array("q"), array("q")  # In ns, and -1 until a call returns.
        self.timestamped = 0
        self._by_id: list[
            Command | None
        ] = []  # Ids are dense enough for a list, at a tenth of a dict's size.
        self._first_id = 0
        self._columns: dict[Device, list[array[int]]] = {}

    def find(self, call: int) -> Command | None:
        """None for a call from before the recording."""
        slot = call - self._first_id
        return self._by_id[slot] if 0 <= slot < len(self._by_id) else None

    def add(self, command: Command, call: int, time: int) -> None:
        by_id = self._by_id
        gap = call - self._first_id - len(by_id)
        if gap:
            self._place(command, call, gap)
        else:
            by_id.append(command)
        self.commands.append(command)
        self.called.append(time)
        self.elapsed.append(-1)

    def add_timestamps(self, record: Timestamps) -> None:
        commands = list(map(self.find, accumulate(record.calls, initial=record.first_call)))[1:]
        queued = list(accumulate(record.queued, initial=record.first_queued))[1:]
        columns = [
            queued,
            record.submit,
            record.start,
            record.end,
            record.complete or [_NOT_OFFERED] * len(queued),
        ]
        if set(map(len, columns)) != {len(commands)}:
            raise ValueError("the columns of timestamps differ in length")
        known = list(filter(None, commands))
        if len(known) < len(commands):
            columns = [[value for value, c in zip(column, commands, strict=True) if c] for column in columns]
        if known and known[0].queue is not None:
            packed = [array("q", column) for column in ([command.index for command in known], *columns)]
            stored = self._columns.setdefault(known[0].queue.device, [array("q") for _ in packed])
            for whole, part in zip(stored, packed, strict=True):
                whole += part
            self.timestamped += len(known)

    def take_timestamps(self) -> Iterator[DeviceTimes]:
        """Each device's. This ends the replay: what it alone needed is let go, to keep the peak low."""
        self._by_id.clear()
        while self._columns:
            _, columns = self._columns.popitem()
            stages = np.empty((5, len(columns[0])), np.int64)
            for stage in stages[::-1]:
                stage[:] = np.frombuffer(columns.pop(), np.int64)
            yield DeviceTimes(np.frombuffer(columns.pop(), np.int64), np.cumsum(stages, axis=0, out=stages))

    def _place(self, command: Command, call: int, gap: int) -> None:
        by_id = self._by_id
        if not by_id:
            self._first_id = max(call - 1000, 0)  # Other threads may hold ids that they have yet to write.
            gap = call - self._first_id
        if gap >= 0 and len(by_id) + gap < _MAX_ID_GAP + 64 * len(self.commands):
            by_id += [None] * gap
            by_id.append(command)
        elif -len(by_id) <= gap < 0:
            by_id[gap] = command
        elif call:
            raise ValueError("a call's id is out of sequence")
