"""Turns one kernel into facts."""

from clshim._clc.datatypes import Declared, Kind
from clshim._clc.facts import KernelSource, Parameter, Space
from clshim._clc.unit import Function, Unit


def analyse(unit: Unit, name: str, function: Function) -> KernelSource:
    assert function.signature is not None
    return KernelSource(name, tuple(map(_declared, function.signature.parameters)))


def _declared(declared: Declared) -> Parameter:
    """What the declaration alone says."""
    name, kind = declared.name, declared.type
    if kind.kind is Kind.POINTER:
        pointee = kind.inner.innermost
        spaces = (space for space in (Space.CONSTANT, Space.LOCAL) if space.value in pointee.qualifiers)
        writes = False if pointee.qualifiers & {"const", "constant"} else None
        space = next(spaces, Space.GLOBAL)
        return Parameter(name, pointee.name, space, pointee.alignment, writes=writes, offset_by_argument=True)
    if "pipe" in kind.qualifiers or (kind.kind is Kind.OPAQUE and kind.name.startswith("image")):
        return Parameter(
            name,
            kind.name,
            Space.PIPE if "pipe" in kind.qualifiers else Space.IMAGE,
            reads=False if "write_only" in kind.qualifiers else None,
            writes=None if kind.qualifiers & {"write_only", "read_write"} else False,
            offset_by_argument=True,
        )
    if kind.kind is Kind.UNKNOWN:
        return Parameter(name, kind.name, Space.PRIVATE)
    return Parameter(name, kind.name, Space.PRIVATE, reads=False, writes=False)
