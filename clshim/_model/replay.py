"""Turns the records of calls into commands. It runs once for each record, so it is written for speed."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from clshim._model import kernels
from clshim._model.catalogue import Catalogue
from clshim._model.clocks import DeviceTimes
from clshim._model.commands import ENQUEUED, NEVER, Access, Command, Invocation
from clshim._model.objects import Device, HostState, Kernel, Mapping, Memory
from clshim._model.ordering import Dependencies, mark_done
from clshim._trace import records
from clshim._trace.records import UNSEEN, Fact, Moment, Op, Record, Region

_MAX_SHARED = 1 << 14
_MAX_ID_GAP = 1 << 20


@dataclass(slots=True)
class _Bound:
    """What a kernel's launches have in common until its arguments or range change."""

    invocation: Invocation
    accesses: tuple[Access, ...]
    logs: tuple[list[Command], ...]


@dataclass(slots=True)
class _Timestamps:
    indices: "array[int]" = field(default_factory=lambda: array("q"))
    stages: "list[array[int]]" = field(default_factory=lambda: [array("q") for _ in range(5)])

    def as_arrays(self) -> DeviceTimes:
        stages = np.array(self.stages, np.int64)
        np.cumsum(stages, axis=0, out=stages)
        return DeviceTimes(np.array(self.indices, np.int64), stages)


class Replay:
    """Raises LookupError, ValueError or OverflowError on a record that contradicts those before it."""

    def __init__(self, process: records.Process, own: Sequence[str]) -> None:
        self.process = process
        self.catalogue = catalogue = Catalogue(own, self.find)
        self.commands: list[Command] = []
        self.called, self.elapsed = array("q"), array("q")
        self.timestamps: dict[Device, _Timestamps] = {}
        self.errors: dict[Command, str] = {}
        self.failed_on_device: list[Command] = []
        self.changed_in_flight: dict[Command, int] = {}
        self.completions: dict[Command, Command] = {}
        self.unread_kernels: dict[str, dict[str, None]] = {}
        self.blind_spots: list[records.BlindSpot] = []
        self.calibrations: list[str] = []
        self.end: records.End | None = None
        self.outcome: records.Outcome | None = None
        self.overhead = 0
        self.unknown_events = 0
        self.partly_seen: set[str] = set()

        self._by_id: list[Command | None] = []
        self._first_id = -1
        self._dependencies = Dependencies()
        self._last_launch: dict[int, _Bound] = {}
        self._bindings: dict[tuple[Any, ...], _Bound] = {}
        self._regions: dict[tuple[Any, ...], tuple[Access, ...]] = {}
        self._open_maps: list[tuple[int, int]] = []  # Address and id, sorted.
        self._on_success: dict[Command, records.Call] = {}
        self.handlers: dict[type[Record], Callable[[Any], object]] = {
            records.Launch: self._launch,
            records.Call: self._call,
            records.Return: self._return,
            records.Timestamps: self._timestamps,
            records.Fingerprint: self._fingerprint,
            records.Mapping: self._mapping,
            records.Gone: lambda gone: self._end_life(gone.memory, gone.time),
            records.Seen: self._seen,
            records.BlindSpot: self.blind_spots.append,
            records.Calibration: lambda calibration: self.calibrations.append(calibration.text),
            records.End: lambda end: setattr(self, "end", end),
            records.Outcome: lambda outcome: setattr(self, "outcome", outcome),
            records.File: catalogue.file,
            records.Stack: catalogue.stack,
            records.Thread: catalogue.thread,
            records.Device: catalogue.device,
            records.Context: catalogue.context,
            records.Queue: catalogue.queue,
            records.Memory: catalogue.memory,
            records.Source: catalogue.source,
            records.Program: catalogue.program,
            records.Kernel: catalogue.kernel,
        }

    def find(self, call: int) -> Command | None:
        """None for a call from before the recording."""
        slot = call - self._first_id
        return self._by_id[slot] if 0 <= slot < len(self._by_id) else None

    def _add(self, command: Command, call: int, time: int) -> None:
        by_id = self._by_id
        if not by_id:
            self._first_id = max(call - 1000, 0)  # Other threads may hold ids that they have yet to write.
        gap = call - self._first_id - len(by_id)
        if gap == 0:
            by_id.append(command)
        elif 0 < gap < _MAX_ID_GAP and call - self._first_id < _MAX_ID_GAP + 64 * len(self.commands):
            by_id += [None] * gap
            by_id.append(command)
        elif -len(by_id) <= gap < 0:
            by_id[gap] = command
        elif call:
            raise ValueError("a call's id is out of sequence")
        self.commands.append(command)
        self.called.append(time)
        self.elapsed.append(-1)

    def _waits(self, calls: tuple[int, ...]) -> tuple[Command, ...]:
        waits = [command for call in calls if (command := self.find(call))]
        if 0 in calls:  # An event from native code may stand for any of the work so far.
            self.unknown_events += 1
            waits += self._dependencies.all_tails()
        return tuple(waits)

    def _launch(self, record: records.Launch) -> None:
        catalogue = self.catalogue
        if record.arguments is None and record.grid is None:
            bound = self._last_launch[record.kernel]
        else:
            bound = self._last_launch[record.kernel] = self._bind(record)
        queue = catalogue.queues[record.queue]
        command = Command(
            len(self.commands),
            Op.LAUNCH,
            catalogue.sites[record.stack],
            catalogue.threads[record.thread],
            queue,
            self._waits(record.waits) if record.waits else (),
            bound.accesses,
            bound.invocation,
        )
        self._add(command, record.id, record.time)
        self._dependencies.enqueue(command, queue)
        for log in bound.logs:
            log.append(command)

    def _bind(self, record: records.Launch) -> _Bound:
        arguments, grid = record.arguments, record.grid
        if arguments is None:
            arguments = self._last_launch[record.kernel].invocation._arguments
        if grid is None:
            grid = self._last_launch[record.kernel].invocation.grid
        key = (record.kernel, arguments, grid)
        bound = self._bindings.get(key)
        if bound is not None:
            return bound

        kernel = self.catalogue.kernels[record.kernel]
        last = self._last_launch.get(record.kernel)
        if last is None:
            self._read_source(kernel)
        invocation = Invocation(kernel, grid, arguments)
        if UNSEEN in arguments:
            self.partly_seen.add(kernel.name)
        if last is not None and _same_memories(arguments, last.invocation._arguments):
            bound = _Bound(invocation, last.accesses, last.logs)
        else:
            accesses = kernels.accesses_of(invocation, self.catalogue.memories)
            bound = _Bound(invocation, accesses, _logs(accesses))
        if len(self._bindings) >= _MAX_SHARED:
            self._bindings.clear()
        self._bindings[key] = bound
        return bound

    def _read_source(self, kernel: Kernel) -> None:
        if problem := kernels.read_source(kernel):
            self.unread_kernels.setdefault(problem, {})[kernel.name] = None

    def _call(self, record: records.Call) -> None:
        catalogue, op = self.catalogue, record.op
        queue = catalogue.queues[record.queue] if record.queue else None
        target, source = record.target, record.source
        command = Command(
            len(self.commands),
            op,
            catalogue.sites[record.stack],
            catalogue.threads[record.thread],
            queue,
            self._waits(record.waits) if record.waits else (),
            () if target is None and source is None else self._accesses(record),
            None,
            record.blocking,
            record.size,
        )
        host = source if op is Op.WRITE or op is Op.CREATE_MEMORY else target if op is Op.READ else None
        if host is not None:
            command.address = host.start
            if self._open_maps:
                command.mapping = self._mapping_at(host.start, record.size)
        elif record.subjects:
            self._name_subjects(command, record)
        elif op is Op.FINISH and queue is not None:
            command.waits = self._dependencies.tails(queue)
        if op in _NEEDS_PARTS and not _is_whole(command):
            self.errors[command] = "its arguments were not understood"
            command.queue, command.accesses, queue = None, (), None

        self._add(command, record.id, record.time)
        if queue is not None and op in ENQUEUED:
            self._dependencies.enqueue(command, queue, listed_events=bool(record.waits))
        for log in _logs(command.accesses):
            log.append(command)

    def _accesses(self, record: records.Call) -> tuple[Access, ...]:
        """The source comes before the target. A map or unmap neither reads nor writes."""
        target, source, size = record.target, record.source, record.size
        on_device = (
            target if target and target.memory else None,
            source if source and source.memory else None,
        )
        moves = record.op is not Op.MAP and record.op is not Op.UNMAP
        key = (on_device, size, moves)
        accesses = self._regions.get(key)
        if accesses is None:
            parts = ((on_device[1], moves, False), (on_device[0], False, moves))
            accesses = tuple(self._access(part, size, *direction) for part, *direction in parts if part)
            if len(self._regions) >= _MAX_SHARED:
                self._regions.clear()
            self._regions[key] = accesses
        return accesses

    def _access(self, region: Region, size: int, reads: bool, writes: bool) -> Access:
        memory = self.catalogue.memories[region.memory]
        start = memory.offset + region.start
        if region.box is not None:
            width, height, depth, row, layer = region.box
            size = (depth - 1) * layer + (height - 1) * row + width
        return Access(memory, start, start + size, reads, writes, region.box is None, None, region.box)

    def _name_subjects(self, command: Command, record: records.Call) -> None:
        catalogue = self.catalogue
        if command.op is Op.UNMAP:
            command.mapping = catalogue.mappings.get(record.subjects[0])
        elif command.op is Op.BIND_SVM:
            command.waits = self._dependencies.tails(catalogue.queues[record.subjects[0]])
        elif command.op in (Op.MIGRATE, Op.ACQUIRE_GL, Op.RELEASE_GL):
            # OpenGL fills and reads what it shares, out of sight.
            direction = False if command.op is Op.MIGRATE else None
            memories = [catalogue.memories[subject] for subject in record.subjects if subject]
            command.accesses = tuple(
                Access(m, m.offset, m.offset + m.size, direction, direction) for m in memories
            )
        self._on_success[command] = record

    def _return(self, record: records.Return) -> None:
        slot = record.call - self._first_id
        command = self._by_id[slot] if 0 <= slot < len(self._by_id) else None
        if command is None:
            return
        self.elapsed[command.index] = record.elapsed
        if record.error:
            self._fail(command, record.error)
            return
        if command.blocking or command.op is Op.CREATE_MEMORY:
            mark_done((command,), len(self.commands), command)
        if self._on_success and (call := self._on_success.pop(command, None)):
            self._take_effect(command, call)

    def _take_effect(self, command: Command, record: records.Call) -> None:
        if command.op is Op.UNMAP and command.mapping is not None:
            command.mapping.unmapped = command
            entry = (command.mapping.address, record.subjects[0])
            if entry in self._open_maps[(position := bisect_left(self._open_maps, entry)) : position + 1]:
                del self._open_maps[position]
        elif command.op in (Op.RELEASE, Op.FREE_SVM):
            self._end_life(record.subjects[0], record.time)
        elif subject := self.find(record.subjects[0]):
            if command.op is Op.SET_STATUS:
                self.completions[subject] = command
            elif command.op is Op.CALLBACK and record.flags == 0:
                # The callback can tell any thread at any time from now on, so nothing later counts as a race.
                mark_done((subject,), len(self.commands), None)

    def _fail(self, command: Command, error: str) -> None:
        """Nothing was enqueued. It stays a link in its queue's chain, but waits for nothing of its own."""
        self.errors[command] = error
        if command.queue is not None:
            self._dependencies.withdraw(command, command.queue)
        for log in (*_logs(command.accesses), *([command.queue.commands] if command.queue else ())):
            if command in log[-64:]:
                del log[len(log) - 1 - log[:-65:-1].index(command)]
        command.queue, command.accesses, command.waits, command.address = None, (), (), 0
        self._on_success.pop(command, None)

    def _mapping(self, record: records.Mapping) -> None:
        self.catalogue.mapping(record)
        insort(self._open_maps, (record.address, record.id))

    def _mapping_at(self, address: int, size: int) -> Mapping | None:
        position = bisect_left(self._open_maps, (address + 1,))
        for start, found in reversed(self._open_maps[max(position - 4, 0) : position]):
            mapping = self.catalogue.mappings[found]
            if address + size <= start + mapping.size:
                return mapping
        return None

    def _end_life(self, memory_id: int, time: int) -> None:
        memory = self.catalogue.memories.get(memory_id)
        if memory is not None and memory.ended is None:
            memory.ended, memory._ended_at = len(self.commands), time

    def _timestamps(self, record: records.Timestamps) -> None:
        calls = accumulate(record.calls, initial=record.first_call)
        next(calls)
        commands = list(map(self.find, calls))
        queued = list(accumulate(record.queued, initial=record.first_queued))[1:]
        columns = [
            queued,
            record.submit,
            record.start,
            record.end,
            record.complete or [-NEVER // 2] * len(queued),
        ]
        if any(len(column) != len(commands) for column in columns):
            raise ValueError("the columns of timestamps differ in length")
        if not all(commands):
            columns = [
                [value for value, known in zip(column, commands, strict=True) if known] for column in columns
            ]
        known = list(filter(None, commands))
        if known and known[0].queue is not None:
            packed = [array("q", column) for column in columns]
            store = self.timestamps.get(known[0].queue.device) or _Timestamps()
            self.timestamps[known[0].queue.device] = store
            store.indices.extend([command.index for command in known])
            for stage, column in zip(store.stages, packed, strict=True):
                stage += column

    def _fingerprint(self, record: records.Fingerprint) -> None:
        self.overhead += record.overhead
        if record.moment is Moment.HOST_PTR:
            if memory := self.catalogue.memories.get(record.subject):
                memory._host_states += (HostState(len(self.commands), record.digest, record.sample),)
        elif command := self.find(record.subject):
            if record.moment is Moment.TRANSFER:
                command.digest = record.digest
                if command.op is Op.UNMAP and command.mapping is not None:
                    _compare_with_map(command.mapping, record)
            elif command._known_done == NEVER:
                self.changed_in_flight[command] = len(self.commands)
                command.digest = None  # There is no telling which bytes were sent.

    def _seen(self, record: records.Seen) -> None:
        catalogue = self.catalogue
        if record.fact is Fact.COMMAND_FAILED:
            self.failed_on_device += filter(None, [self.find(record.subject)])
        elif queue := catalogue.queues.get(record.subject):
            queue.timestamps_read |= record.fact is Fact.TIMESTAMP_READ
            queue.handle_taken |= record.fact is Fact.HANDLE_TAKEN
        elif memory := catalogue.memories.get(record.subject):
            memory.handle_taken = memory.root.handle_taken = True


_NEEDS_PARTS = frozenset({Op.WRITE, Op.READ, Op.LAUNCH})


def _is_whole(command: Command) -> bool:
    """What rules may take for granted of a read, write or launch."""
    return command.op is not Op.LAUNCH and command.queue is not None and len(command.accesses) == 1


def _same_memories(one: tuple[records.Argument, ...], other: tuple[records.Argument, ...]) -> bool:
    return len(one) == len(other) and all(
        a == b or (type(a) is not tuple and type(b) is not tuple) for a, b in zip(one, other, strict=True)
    )


def _logs(accesses: tuple[Access, ...]) -> tuple[list[Command], ...]:
    """The command lists of the memories that these touch, each once."""
    if len(accesses) == 1 and accesses[0].memory.parent is None:
        return (accesses[0].memory.commands,)
    memories: dict[Memory, None] = {}
    for access in accesses:
        memory: Memory | None = access.memory
        while memory is not None:
            memories[memory] = None
            memory = memory.parent
    return tuple([memory.commands for memory in memories])


def _compare_with_map(mapping: Mapping, left: records.Fingerprint) -> None:
    found = mapping.mapped.digest if mapping.mapped else None
    mapping.unchanged = found is not None and found == left.digest
    mapping.overwritten = 0 < left.probed == left.changed
