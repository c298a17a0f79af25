"""Reads one process's trace into a `Run`."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import BinaryIO

import numpy as np

from clshim._errors import UsageError
from clshim._model.blind_spots import blind_spots
from clshim._model.clocks import Floats, align
from clshim._model.ordering import Ordering
from clshim._model.replay import Replay
from clshim._model.run import Run
from clshim._model.timeline import Timeline
from clshim._trace.reader import Reader
from clshim._trace.records import BlindSpot, Process

_RECORDS_PER_STEP = 5_000


def load(
    file: BinaryIO,
    name: str,
    own: Sequence[str] = (),
    progress: Callable[[int], None] = lambda read: None,
) -> Run:
    """A damaged trace gives all before the damage. `own` names packages that count as the user's."""
    reader = Reader(file, name)
    records = iter(reader)
    process = next(records, None)
    if not isinstance(process, Process):
        raise UsageError(f"{name} is cut off or damaged before its first record")

    replay = Replay(process, own)
    handlers, position = replay.handlers, 0
    try:
        while batch := list(islice(records, _RECORDS_PER_STEP)):
            for record in batch:
                handlers[type(record)](record)
            progress(reader.position - position)
            position = reader.position
        whole = not reader.damaged and (reader.padded or replay.end or replay.outcome)
    except (LookupError, ValueError, OverflowError):
        whole = False
    if not whole and not _stopped_early(replay):
        calls = len(replay.commands)
        replay.blind_spots.append(
            BlindSpot(f"The trace is cut off or damaged after {calls:,} calls.", gap=True)
        )
    return _assemble(replay)


def _stopped_early(replay: Replay) -> bool:
    return any(spot.text.startswith("Recording stopped") for spot in replay.blind_spots)


def _stages(replay: Replay, called: Floats, end_of_run: float) -> Floats:
    """A row for each stage of a command on the device, from queued to complete."""
    aligned = [align(times, called, end_of_run) for times in replay.ledger.take_timestamps()]
    stages = np.full((5, len(called)), np.nan)
    for indices, times in aligned:
        stages[:, indices] = times
    stages[4, stages[4] < stages[3]] = np.nan  # Not offered, or zero.
    return stages


def _assemble(replay: Replay) -> Run:
    process, catalogue, end, outcome = replay.process, replay.catalogue, replay.end, replay.outcome
    called = np.frombuffer(replay.ledger.called, np.int64) / 1e9
    elapsed = np.frombuffer(replay.ledger.elapsed, np.int64)
    returned = np.where(elapsed < 0, np.nan, called + elapsed / 1e9)
    last = float(np.fmax(called, returned).max(initial=process.start / 1e9))
    if end is not None:
        last = max(last, end.time / 1e9)
    elif outcome is not None:
        last = max(last, (outcome.wall_time - process.wall_time) / 1e9)

    stages = _stages(replay, called, last)

    run = Run(
        commands=replay.commands,
        devices=list(catalogue.devices.values()),
        contexts=list(catalogue.contexts.values()),
        queues=list(catalogue.queues.values()),
        memories=list(catalogue.memories.values()),
        mappings=list(catalogue.mappings.values()),
        programs=list(catalogue.programs.values()),
        kernels=list(catalogue.kernels.values()),
        has_gaps=bool(replay.uses.partly_seen) or any(spot.gap for spot in replay.blind_spots),
        ran_to_end=end is not None and not end.open and (outcome is None or outcome.status == 0),
        _process=process,
        _closed=end is not None,
        _outcome=outcome,
        _stopped_early=_stopped_early(replay),
        _files=list(catalogue.files.values()),
        _calibrations=replay.calibrations,
        _errors=replay.errors,
        _changed_in_flight=replay.changed_in_flight,
        _blind_spots=[],
        _timeline=Timeline(replay.commands, called, returned, stages),
        _ordering=Ordering(replay.commands, replay.completions),
        _end=last,
        _overhead=replay.overhead / 1e9,
    )
    run._blind_spots += blind_spots(run, replay)
    return run
