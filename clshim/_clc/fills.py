"""Finds the parameters in which every work-item replaces its own element, as `out[i] = a[i] + b[i]` does.

Only the plainest spelling counts, since a wrong yes would call a needed upload unused.
"""

import re
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from clshim._clc.datatypes import Declared, Kind
from clshim._clc.dialect import Piece, child
from clshim._clc.facts import Fill, Parameter

_ID = "get_global_id(0)"
_WIDE_INTEGER = re.compile(r"(const\s+)?(u?int|u?long|size_t|unsigned(\s+(int|long))?)\s+(?!short|char)")
_NAMED_ID = re.compile(r"(\w+)\s*=\s*get_global_id\s*\(\s*0\s*\)\s*[,;]")
_BOUND = re.compile(r"\(([\w()]+)(<|>=)(\w+)\)")
_STORE = re.compile(r"(\w+)\[([\w()]+)\]=(?!=)")
_LEAVES = re.compile(r"\b(return|goto)\b")


def fills(body: Piece, declared: tuple[Declared, ...], parameters: tuple[Parameter, ...]) -> tuple[Fill, ...]:
    outputs = {
        each.name: each.type.inner.alignment
        for each, parameter in zip(declared, parameters, strict=True)
        if parameter.writes
        and parameter.reads is False
        and each.type.inner.kind in (Kind.INTEGER, Kind.FLOAT, Kind.VECTOR)
    }
    if not outputs:
        return ()
    text = body.text(body.root)
    positions = {each.name: position for position, each in enumerate(declared)}
    return tuple(
        Fill(name, size, tuple(positions[bound] for bound in bounds))
        for name, bounds in _stores(body, body.root.named_children, {_ID}, ())
        if (size := outputs.get(name))
        and all(used in positions and not _changes(text, used) for used in (name, *bounds))
    )


def _stores(
    body: Piece, statements: Iterable[Node], ids: set[str], bounds: tuple[str, ...]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    """What is stored to at the global id, by all work-items whose id is below the bounds."""
    for statement in statements:
        text = body.text(statement)
        if statement.type == "declaration" and _WIDE_INTEGER.match(text):
            whole = body.text(body.root)
            ids = ids | {name for name in _NAMED_ID.findall(text) if _changes(whole, name) == 1}
        elif statement.type == "expression_statement":
            if (store := _STORE.match(_tight(text))) and store[2] in ids:
                yield store[1], bounds
        elif statement.type == "if_statement" and not statement.child_by_field_name("alternative"):
            test = _BOUND.fullmatch(_tight(body.text(child(statement, "condition"))))
            then = child(statement, "consequence")
            if test and test[1] in ids and test[2] == "<":
                inside = then.named_children if then.type == "compound_statement" else [then]
                yield from _stores(body, inside, ids, (*bounds, test[3]))
            elif test and test[1] in ids and _tight(body.text(then)).strip("{}") == "return;":
                bounds = (*bounds, test[3])
                continue
        if _LEAVES.search(text):
            return


def _tight(text: str) -> str:
    return "".join(text.split())


def _changes(text: str, name: str) -> int:
    """How often the name is initialised, assigned, stepped or has its address taken."""
    after, before = r"(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)", r"(?:\+\+|--|(?<!&)&(?!&))"
    return len(re.findall(rf"\b{name}[\s)]*{after}|{before}[\s(]*{name}\b", text))
