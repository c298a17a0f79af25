"""Follows a call: of the program's own function, of one of OpenCL C's, or of one that is not known."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from clshim._clc import operators
from clshim._clc.datatypes import INT, UNKNOWN, DataType, Kind
from clshim._clc.facts import CopyFault, FaultKind, SourceLine
from clshim._clc.values import Event, Measure, Spread, Value, converted, derived
from clshim._clc.walk import Place, Walk

_EVENT = DataType(Kind.OPAQUE, "event_t")
_MAY_FENCE = re.compile("barrier|work_group_", re.IGNORECASE)
_SIZE = DataType(Kind.INTEGER, "size_t")


class Call(NamedTuple):
    name: str
    node: Node
    written: list[Node]
    arguments: list[Value]


Handler = Callable[[Walk, Call], Value]


def call(walk: Walk, made: Call) -> Value:
    own = walk.unit.functions.get(made.name)
    if own is None:
        handler, least = _builtin(made.name)
        return handler(walk, made) if len(made.arguments) >= least else _unknown(walk, made)
    function = own[0]
    if (
        len(own) > 1
        or function.signature is None
        or len(function.signature.parameters) != len(made.arguments)
        or function.body.root.has_error
        or any(frame.function is function for frame in walk.frames)
    ):
        walk.log.work(walk.state.in_flight)
        return _unknown(walk, made)
    returns = function.signature.returns
    if returns.kind is not Kind.INTEGER and not any(_reaches_out(walk, each) for each in made.arguments):
        # Pure mathematics, which is most of some kernels and gives no index or condition worth following.
        walk.log.work(walk.state.in_flight)
        _unknown(walk, made)
        return converted(operators.components(returns, made.arguments), returns)
    return walk.enter(function, made.arguments, walk.offset(made.node))


def _reaches_out(walk: Walk, value: Value) -> bool:
    """Whether a function that is given this can get at an event, a pointer, or memory that is not private."""
    held = [walk.state.variables.get(memory, Value()) for memory in value.targets]
    return any(each.events or each.type.innermost.name == "event_t" for each in [value, *held]) or any(
        not memory.private or each.targets or memory.type.kind in (Kind.POINTER, Kind.INTEGER)
        for memory, each in zip(value.targets, held, strict=True)
    )


def _unknown(walk: Walk, made: Call) -> Value:
    if made.name in walk.unit.functions or _MAY_FENCE.search(made.name):
        walk.log.unfenced.clear()
    for argument in made.arguments:
        walk.lose_track(argument)
    return derived(UNKNOWN, *made.arguments)


def _work_item_id(_walk: Walk, made: Call) -> Value:
    axis = made.arguments[0].constant
    steps = tuple(Spread.UNSURE if axis is None else int(axis == each) for each in range(3))
    return Value(_SIZE, steps=steps, positional=True)


def _pointee(pointer: Value, offset: Value | None = None) -> Place:
    return Place(operators.advance(pointer, offset) if offset else pointer, pointer.type.inner)


def _read(walk: Walk, made: Call, place: Place) -> Value:
    # The function reads whatever the type is, so one that is not known leaves no doubt here.
    return walk.load(place._replace(type=INT) if place.type.alignment is None else place, made.node)


def _vector_load(walk: Walk, made: Call) -> Value:
    return derived(UNKNOWN, _read(walk, made, _pointee(made.arguments[1], made.arguments[0])))


def _vector_store(walk: Walk, made: Call) -> Value:
    data, offset, pointer = made.arguments[:3]
    walk.store(_pointee(pointer, offset), derived(UNKNOWN, data), made.node)
    return Value()


def _atomic(walk: Walk, made: Call) -> Value:
    pointers = made.arguments[: 2 if "compare_exchange" in made.name else 1]
    for pointer in pointers:
        if not re.search("_store|_init|_clear", made.name):
            _read(walk, made, _pointee(pointer))
        if "_load" not in made.name:
            walk.store(_pointee(pointer), Value(), made.node)
    for operand in made.arguments[len(pointers) :]:
        walk.lose_track(operand)
    return Value(INT, steps=(Spread.UNSURE,) * 3, positional=True)


def _second_result(walk: Walk, made: Call) -> Value:
    result = derived(UNKNOWN, *made.arguments[:-1])
    walk.store(_pointee(made.arguments[-1]), result, made.node)
    return result


def _image_or_pipe(walk: Walk, made: Call) -> Value:
    handle, *rest = made.arguments
    writing = made.name.startswith("write")
    position = rest[0] if writing else derived(INT, *rest)
    place = Place(handle._replace(shifted=position.shifted or position.is_setting), handle.type)
    for memory in handle.targets:
        walk.access(memory, place, made.node, writing=writing)
    for argument in rest:
        walk.lose_track(argument)
    return derived(UNKNOWN, *rest)._replace(argument=True)


def _prefetch(walk: Walk, made: Call) -> Value:
    """A hint, which neither reads nor writes as far as a program can tell."""
    walk.log.prefetches.append(walk.frame.piece.line(made.node))
    return Value()


def _async_copy(walk: Walk, made: Call) -> Value:
    destination, source, *_, event = made.arguments
    for pointer, writing in ((source, False), (destination, True)):
        for memory in pointer.targets:
            walk.touch(memory, _pointee(pointer), made.node, writing=writing)
    _check_collective(walk, made, len(made.arguments) - 1)
    piece = walk.frame.piece
    seen = len(walk.log.copies)
    number = walk.log.number((walk.frame.path, walk.offset(made.node)), made.name, piece.line(made.node))
    copy = walk.log.copies[number]
    _check_extent(walk, made, copy.at)
    if number == seen and source.element == 0 and len(source.targets) == 1:
        _check_barrier(walk, made, copy.at)
    copy.chained_to.update(earlier.copy for earlier in event.events)
    if event.unset is None:
        copy.event_may_be_set = True
    else:
        name, declared = piece.text(made.written[-1]), piece.code.line(event.unset)
        copy.unset_event = CopyFault(FaultKind.UNINITIALISED_EVENT, made.name, copy.at, name, declared)
        # A loop's first pass has it unset, which is a fault unless a branch may keep that pass away.
        if not any(guard.picks_iteration for guard in walk.guards()):
            walk.log.accuse(copy.unset_event)
    walk.state.in_flight |= {number}
    return Value(_EVENT, events=frozenset(Event(n) for n in {number, *(e.copy for e in event.events)}))


def _check_extent(walk: Walk, made: Call, at: SourceLine) -> None:
    destination, source, count, *stride, _ = made.arguments
    if (
        count.measure is Measure.BYTES
        and min(end.type.inner.alignment or 1 for end in (destination, source)) > 1
    ):
        written = " ".join(walk.frame.piece.text(made.written[2]).split())
        walk.log.accuse(CopyFault(FaultKind.COUNT_IN_BYTES, made.name, at, written))
    if stride and stride[0].constant == 0 and not walk.guards():  # A loop's first pass is no constant.
        walk.log.accuse(CopyFault(FaultKind.ZERO_STRIDE, made.name, at))


def _check_barrier(walk: Walk, made: Call, at: SourceLine) -> None:
    """For a copy from the start of an array, when it is first met."""
    (memory,) = made.arguments[1].targets
    if store := walk.log.unfenced.get(memory):
        walk.log.accuse(CopyFault(FaultKind.NO_BARRIER, made.name, at, "", store, frozenset(range(3))))


def _wait(walk: Walk, made: Call) -> Value:
    _check_collective(walk, made, 1)
    count, events = made.arguments[0].constant, made.arguments[1]
    first = events.element
    for memory in events.targets:
        for event in walk.state.variables.get(memory, Value()).events:
            if count is not None and first is not None and event.slot is not None:
                covered = certain = first <= event.slot < first + count
            else:
                covered, certain = True, memory.type.kind is Kind.OPAQUE or (first == 0 and count != 1)
            if covered:
                finished = walk.log.wait([event.copy], walk.state.in_flight)
                if certain:
                    walk.state.in_flight -= finished
    return Value()


def _check_collective(walk: Walk, made: Call, shared_arguments: int) -> None:
    """Every work-item of a group must make this call, with the same leading arguments."""
    piece = walk.frame.piece
    at = piece.line(made.node)
    for node, value in zip(made.written[:shared_arguments], made.arguments, strict=False):
        if value.varying:
            written = " ".join(piece.text(node).split())
            walk.log.accuse(
                CopyFault(FaultKind.VARYING_ARGUMENT, made.name, at, written, None, value.varying)
            )
    if divergent := [guard for guard in walk.guards() if guard.varying]:
        guard = min(divergent, key=lambda guard: guard.bounds_check)
        cause = piece.code.line(guard.offset)
        walk.log.accuse(
            CopyFault(FaultKind.DIVERGENT, made.name, at, "", cause, guard.varying, guard.bounds_check)
        )


def _multiply_add(_walk: Walk, made: Call) -> Value:
    product = operators.binary("*", *made.arguments[:2])
    return operators.binary("+", product, made.arguments[2]) if made.name == "mad24" else product


# The pattern of a name, what the function does, and the fewest arguments that it takes.
_BUILTINS: tuple[tuple[str, Handler, int], ...] = (
    (r"get_(global|local)_id", _work_item_id, 1),
    (
        r"get_(global_linear|local_linear|sub_group_local)_id",
        lambda _walk, _made: Value(_SIZE, steps=(Spread.VARIES,) * 3, positional=True),
        0,
    ),
    (r"get_sub_group_id", lambda _walk, _made: Value(INT, steps=(Spread.UNSURE,) * 3, positional=True), 0),
    (r"get_group_id", lambda _walk, _made: Value(_SIZE, positional=True), 0),
    (r"get_local_size", lambda _walk, _made: Value(_SIZE, measure=Measure.GROUP), 0),
    (r"get_(image|pipe)_\w+|printf|vec_step", lambda _walk, _made: Value(INT), 0),
    (r"to_(global|local|private)", lambda _walk, made: made.arguments[0], 1),
    (r"mul24", _multiply_add, 2),
    (r"mad24", _multiply_add, 3),
    (
        r"min|max|clamp|convert_u?(int|long)",
        lambda _walk, made: derived(made.arguments[0].type, *made.arguments, keeps_variation=True),
        1,
    ),
    (r"vloada?(_half)?\d*", _vector_load, 2),
    (r"vstorea?(_half)?\d*(_rt[eznp])?", _vector_store, 3),
    (r"atom(ic)?_(?!work_item_fence)\w+", _atomic, 1),
    (r"sincos|fract|modf|frexp|lgamma_r|remquo", _second_result, 2),
    (r"(read|write)_(image(f|i|ui|h)|pipe)", _image_or_pipe, 2),
    (r"prefetch", _prefetch, 2),
    (r"async_work_group_(strided_)?copy", _async_copy, 4),
    (r"wait_group_events", _wait, 2),
)


@lru_cache(maxsize=512)
def _builtin(name: str) -> tuple[Handler, int]:
    for pattern, handler, least in _BUILTINS:
        if re.fullmatch(pattern, name):
            return handler, least
    return _unknown, 0
