"""OpenCL C's types, as far as alignment and telling an access from an address need them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache

from tree_sitter import Node

from clshim._clc.dialect import Piece, child


class Kind(Enum):
    INTEGER = auto()
    FLOAT = auto()
    VECTOR = auto()
    STRUCT = auto()
    POINTER = auto()
    ARRAY = auto()
    OPAQUE = auto()  # void, images, events and samplers
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False)
class DataType:
    kind: Kind
    name: str = ""
    alignment: int | None = None
    element: "DataType | None" = None
    members: dict[str, "DataType"] = field(default_factory=dict)
    qualifiers: frozenset[str] = frozenset()

    @property
    def inner(self) -> "DataType":
        """What indexing it gives."""
        return self.element or UNKNOWN

    @property
    def innermost(self) -> "DataType":
        """What an array of any rank holds; any other type is its own."""
        return self.inner.innermost if self.kind is Kind.ARRAY else self

    def member(self, name: str) -> "DataType":
        return self.inner if self.kind is Kind.VECTOR else self.members.get(name, UNKNOWN)


UNKNOWN = DataType(Kind.UNKNOWN)
INT = DataType(Kind.INTEGER, "int", 4)
FLOAT = DataType(Kind.FLOAT, "float", 4)

_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "half": 2, "float": 4, "double": 8}
_NUMERIC = re.compile(r"(?:atomic_)?(u?(char|short|int|long)|half|float|double)(2|3|4|8|16)?")
_DEVICE_SIZED = ("bool", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t")
_OPAQUE = re.compile(r"void|image[123]d\w*_t|(sampler|event|clk_event|queue|reserve_id)_t")


def pointer_to(pointee: DataType) -> DataType:
    return DataType(Kind.POINTER, f"{pointee.name}*", element=pointee)


@cache
def _numeric(name: str, scalar: str, integer: str | None, width: str | None) -> DataType:
    size = _SIZES[integer or scalar]
    if width is None:
        return DataType(Kind.INTEGER if integer else Kind.FLOAT, name, size)
    return DataType(Kind.VECTOR, name, size * (4 if width == "3" else int(width)), _builtin(scalar))


def _builtin(name: str) -> DataType | None:
    if match := _NUMERIC.fullmatch(name):
        return _numeric(name, *match.groups())
    if name in _DEVICE_SIZED:
        return DataType(Kind.INTEGER, name)
    return DataType(Kind.OPAQUE, name) if _OPAQUE.fullmatch(name) else None


@dataclass(frozen=True)
class Declared:
    name: str
    type: DataType
    node: Node
    initialiser: Node | None = None
    parameters: Node | None = None


class Types:
    """The typedefs and struct tags in scope, and the reading of declarations against them."""

    def __init__(self, outer: "Types | None" = None) -> None:
        self._named: dict[str, DataType] = dict(outer._named) if outer else {}

    def is_type(self, name: str) -> bool:
        return name in self._named or _builtin(name) is not None

    def define(self, piece: Piece, node: Node) -> None:
        """Take in a typedef, or a struct that is declared on its own."""
        if node.type != "type_definition":
            self._specifier(piece, node)
            return
        body = child(node, "type").child_by_field_name("body")
        for declared in self.declarations(piece, node):
            start = declared.node.start_byte if body else node.start_byte
            attributes = piece.attributes(start, node.end_byte - 1)
            named = replace(declared.type, name=declared.type.name or declared.name)
            if "aligned" in attributes:
                named = replace(named, alignment=_stated_alignment(attributes))
            elif "vector" in attributes or "packed" in attributes:
                named = replace(named, alignment=None)
            self._named[declared.name] = named

    def declarations(self, piece: Piece, node: Node) -> Iterator[Declared]:
        """What a declaration, a parameter, a member or the type of a cast declares."""
        base = _qualified(self._specifier(piece, child(node, "type")), piece, node)
        declarators = node.children_by_field_name("declarator")
        for declarator in declarators:
            yield _declare(piece, declarator, base)
        if not declarators:
            yield Declared("", base, node)

    def _specifier(self, piece: Piece, node: Node) -> DataType:
        if node.type in ("struct_specifier", "union_specifier"):
            return self._struct(piece, node)
        if node.type == "enum_specifier":
            return DataType(Kind.INTEGER, "enum")
        name = piece.word(node)
        if node.type == "sized_type_specifier":
            words = piece.text(node).split()
            if words.count("long") > 1:
                return DataType(Kind.INTEGER, "long long")
            size = next((word for word in ("char", "short", "long") if word in words), "int")
            name = f"u{size}" if "unsigned" in words else size
        return self._named.get(name) or _builtin(name) or DataType(Kind.UNKNOWN, name)

    def _struct(self, piece: Piece, node: Node) -> DataType:
        tag, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        name = f"{piece.word(node)} {piece.text(tag)}" if tag else ""
        if body is None:
            return self._named.setdefault(name, DataType(Kind.STRUCT, name))
        # A typedef made before the body was known shares this dictionary, and so learns the members.
        earlier = self._named.get(name) if name else None
        members = earlier.members if earlier and not earlier.members else {}
        self._named[name] = DataType(Kind.STRUCT, name, members=members)
        own = piece.attributes(node.start_byte, body.start_byte) + piece.attributes(
            body.end_byte, body.end_byte
        )
        alignments = [_stated_alignment(own)]
        for declaration in body.named_children:
            attributes = piece.attributes(declaration.start_byte, declaration.end_byte - 1)
            for member in self.declarations(piece, declaration):
                members.update({member.name: member.type} if member.name else member.type.members)
                alignments.append(1 if "packed" in own + attributes else member.type.alignment)
                alignments.append(_stated_alignment(attributes))
        alignment = None if None in alignments else max(filter(None, alignments))
        self._named[name] = DataType(Kind.STRUCT, name, alignment, members=members)
        return self._named[name]


def _stated_alignment(attributes: str) -> int | None:
    """What `aligned(...)` asks for, if that is a product of numbers and sizes of built-in types."""
    if "aligned" not in attributes:
        return 1
    sized = re.sub(r"sizeof\s*\(\s*(\w+)\s*\)", _size_of, attributes)
    stated = re.search(r"aligned_*\(+([\d*]{1,20})\)+(,|$|_)", "".join(sized.split()))
    return (math.prod(map(int, re.findall(r"\d+", stated[1]))) or None) if stated else None


def _size_of(match: re.Match[str]) -> str:
    return str((_builtin(match[1]) or UNKNOWN).alignment)


def _qualified(base: DataType, piece: Piece, node: Node) -> DataType:
    words = {piece.word(part).lstrip("_") for part in node.children if part.type == "type_qualifier"}
    if words and base.kind is Kind.ARRAY:
        return replace(base, element=_qualified(base.inner, piece, node))
    return replace(base, qualifiers=base.qualifiers | words) if words else base


def _declare(piece: Piece, declarator: Node, base: DataType) -> Declared:
    initialiser = parameters = None
    node: Node | None = declarator
    while node is not None and node.type.endswith("declarator"):
        if node.type == "init_declarator":
            initialiser = child(node, "value")
        elif node.type.endswith("pointer_declarator"):
            base = _qualified(pointer_to(base), piece, node)
        elif node.type.endswith("array_declarator"):
            base = DataType(Kind.ARRAY, base.name, base.alignment, base)
        elif node.type.endswith("function_declarator"):
            parameters = child(node, "parameters")
        bracketed = node.type.endswith("parenthesized_declarator")
        node = node.named_children[0] if bracketed else node.child_by_field_name("declarator")
    return Declared(piece.text(node) if node else "", base, declarator, initialiser, parameters)
