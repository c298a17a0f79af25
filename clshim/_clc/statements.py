"""Follows a function's statements."""

from collections.abc import Callable, Iterable

from tree_sitter import Node

from clshim._clc.datatypes import Kind, Types
from clshim._clc.dialect import child
from clshim._clc.expressions import evaluate
from clshim._clc.flow import Exit, meet, over_passes
from clshim._clc.limits import Unreadable
from clshim._clc.unit import Function
from clshim._clc.values import Value, converted, derived, either, integer
from clshim._clc.walk import Frame, Walk


def enter(walk: Walk, function: Function, arguments: list[Value], site: int) -> Value:
    """Follow a call of `function` from the offset `site`."""
    assert function.signature is not None
    path = (*walk.frame.path, site) if walk.frames else ()
    frame = Frame(function, function.body, walk.unit.types, path)
    callers = set(walk.state.variables)
    walk.frames.append(frame)
    for parameter, argument in zip(function.signature.parameters, arguments, strict=True):
        frame.names[parameter.name] = walk.variable(parameter.name, converted(argument, parameter.type))
    _block(walk, frame.piece.root)
    if frame.labels:
        raise Unreadable("a goto leads backwards or into a block")
    walk.arrive(frame.returns)
    walk.frames.pop()
    walk.state.variables = {memory: v for memory, v in walk.state.variables.items() if memory in callers}
    return converted(frame.returns.value or Value(), function.signature.returns)


def _execute(walk: Walk, node: Node | None) -> Value:
    if node is None:
        return Value()
    if node.type == "labeled_statement":
        if target := walk.frame.labels.pop(walk.frame.piece.text(child(node, "label")), None):
            walk.arrive(target)
        return _execute(walk, node.named_children[-1])
    if walk.reachable:
        _HANDLERS.get(node.type, evaluate)(walk, node)
    elif node.type == "declaration":  # a goto may jump over it, and its names still hide others
        _declaration(walk, node)
    return Value()


def _sequence(walk: Walk, nodes: Iterable[Node]) -> None:
    for node in nodes:
        _execute(walk, node)


def _scoped(handler: Callable[[Walk, Node], None]) -> Callable[[Walk, Node], None]:
    def run(walk: Walk, node: Node) -> None:
        frame = walk.frame
        names, types = frame.names, frame.types
        frame.names = names.new_child()
        handler(walk, node)
        for place in frame.names.maps[0].values():
            for memory in place.address.targets:
                walk.state.variables.pop(memory, None)
        frame.names, frame.types = names, types

    return run


@_scoped
def _block(walk: Walk, node: Node) -> None:
    _sequence(walk, node.named_children)


def _type(walk: Walk, node: Node) -> None:
    walk.frame.types = Types(walk.frame.types)
    walk.frame.types.define(walk.frame.piece, node)


def _declaration(walk: Walk, node: Node) -> None:
    frame = walk.frame
    if child(node, "type").child_by_field_name("body"):
        frame.types = Types(frame.types)
    for declared in frame.types.declarations(frame.piece, node):
        kind, offset = declared.type, walk.offset(declared.node)
        if kind.innermost.qualifiers & {"local", "constant"}:
            frame.names[declared.name] = walk.shared(offset, kind)
            continue
        place = frame.names[declared.name] = walk.variable(offset, Value(kind, unset=offset))
        if declared.initialiser and walk.reachable:
            value = evaluate(walk, declared.initialiser)
            if kind.kind in (Kind.FLOAT, Kind.VECTOR) and (value.positional or value.argument):
                walk.log.work(walk.state.in_flight)
            walk.store(place, value, node)


def _if(walk: Walk, node: Node) -> None:
    otherwise = node.child_by_field_name("alternative")
    walk.branch(
        evaluate(walk, child(node, "condition")),
        node,
        lambda: _execute(walk, child(node, "consequence")),
        lambda: _execute(walk, otherwise.named_children[0] if otherwise else None),
    )


@_scoped
def _loop(walk: Walk, node: Node) -> None:
    frame, end, jumps = walk.frame, Exit(), len(walk.jumps)
    _execute(walk, node.child_by_field_name("initializer"))
    frame.breaks.append(end)
    head = walk.snapshot()
    while True:
        if node.type != "do_statement":
            _test(walk, node, end)
        frame.continues.append(Exit())
        _execute(walk, child(node, "body"))
        walk.arrive(frame.continues.pop())
        _execute(walk, node.child_by_field_name("update"))
        if node.type == "do_statement":
            _test(walk, node, end)
        previous, head = head, meet(head, walk.snapshot(), over_passes)
        if head == previous:
            break
        walk.resume(head)
    frame.breaks.pop()
    # Work-items that pass through the loop a different number of times may not all meet a `return` in it.
    uneven = [guard for guard, target in (head.left_under if head else ()) if target is end and guard.varying]
    walk.reachable = False
    walk.arrive(end)
    walk.state.left_under |= {(guard, target) for guard in uneven for target in walk.jumps[jumps:]}


def _test(walk: Walk, loop: Node, end: Exit) -> None:
    if not walk.reachable:
        return
    node = loop.child_by_field_name("condition")
    condition = evaluate(walk, node) if node else integer(1)
    if condition.constant == 0:
        walk.jump(end)
    elif condition.constant is None:
        end.state = meet(end.state, walk.snapshot())
        # A loop that runs to a count from the host is the ordinary way to work, not an optional feature.
        guard = walk.guard(condition, node or loop)._replace(switch=False, picks_iteration=False)
        walk.state.left_under |= {(guard, end)}


@_scoped
def _switch(walk: Walk, node: Node) -> None:
    subject, end, jumps = evaluate(walk, child(node, "condition")), Exit(), len(walk.jumps)
    cases = child(node, "body").named_children
    tests = [case.child_by_field_name("value") for case in cases]
    defaults = [case.type == "case_statement" and not test for case, test in zip(cases, tests, strict=True)]
    labels = [evaluate(walk, test).constant for test in tests if test]
    decided = subject.constant is not None and None not in labels
    guards = [] if decided else [walk.guard(derived(subject.type, subject, keeps_variation=True), node)]
    start = walk.snapshot()
    unmatched = not decided or subject.constant not in labels
    end.state = start if unmatched and not any(defaults) else None
    walk.frame.breaks.append(end)
    walk.branches += guards
    walk.reachable = False
    for case, test, default in zip(cases, tests, defaults, strict=True):
        if (default and unmatched) or (test and (labels.pop(0) == subject.constant or not decided)):
            walk.resume(meet(walk.snapshot(), start))
        _sequence(walk, case.named_children[bool(test) :] if test or default else [case])
    del walk.branches[len(walk.branches) - len(guards) :]
    walk.arrive(walk.frame.breaks.pop())
    walk.state.left_under |= {(guard, target) for guard in guards for target in walk.jumps[jumps:]}


def _misplaced_case(_walk: Walk, _node: Node) -> None:
    raise Unreadable("a case label lies inside another statement")


def _return(walk: Walk, node: Node) -> None:
    returns = walk.frame.returns
    if node.named_children:
        value = evaluate(walk, node.named_children[0])
        if returns.value is not None and returns.value != value:
            positional = any(not guard.switch for guard in walk.guards())
            value = either(returns.value, value)
            value = value._replace(positional=value.positional or positional)
        returns.value = value
    walk.jump(returns)


def _goto(walk: Walk, node: Node) -> None:
    walk.jump(walk.frame.labels.setdefault(walk.frame.piece.text(child(node, "label")), Exit()))


_HANDLERS: dict[str, Callable[[Walk, Node], object]] = {
    "compound_statement": _block,
    "expression_statement": lambda walk, node: _sequence(walk, node.named_children),
    "declaration": _declaration,
    "type_definition": _type,
    "struct_specifier": _type,
    "union_specifier": _type,
    "if_statement": _if,
    "for_statement": _loop,
    "while_statement": _loop,
    "do_statement": _loop,
    "switch_statement": _switch,
    "case_statement": _misplaced_case,
    "return_statement": _return,
    "break_statement": lambda walk, _node: walk.jump(walk.frame.breaks[-1]),
    "continue_statement": lambda walk, _node: walk.jump(walk.frame.continues[-1]),
    "goto_statement": _goto,
}
