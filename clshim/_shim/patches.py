"""Puts the wrappers in place, and takes them out again."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from pyopencl import _cl

from clshim._shim import calls, constructors
from clshim._shim.wrap import TARGETS

__all__ = ["calls"]  # Imported for the targets that it registers.

_STATIC = ("_Program.link", "Image._custom_init")

_undo: list[Callable[[], None]] = []
_functions: list[tuple[Any, Any]] = []  # Original and wrapper.

problems: list[str] = []
"""What could not be patched, in words."""


def apply() -> None:
    problems.clear()
    for target in TARGETS:
        class_name, _, name = target.name.rpartition(".")
        owner: Any = getattr(_cl, class_name, None) if class_name else _cl
        if owner is None or name not in vars(owner):
            continue  # Not in this version or build of pyopencl.
        original = vars(owner)[name]
        if not class_name:
            _functions.append((original, target.wrap(original)))
            continue
        if name == "__init__":
            _open_constructor(owner)
        if isinstance(original, property):
            replacement: Any = property(target.wrap(original.fget), doc=original.__doc__)
        else:
            replacement = target.wrap(getattr(owner, name))
        if target.name in _STATIC:
            replacement = staticmethod(replacement)
        _undo.append(partial(_restore, owner, name, original, replacement))
        setattr(owner, name, replacement)
    _rebind({id(original): wrapper for original, wrapper in _functions})
    if unknown := unknown_functions():
        problems.append(f"This pyopencl has functions that clshim does not know: {', '.join(unknown)}.")


def remove() -> None:
    _rebind({id(wrapper): original for original, wrapper in _functions})
    _functions.clear()
    while _undo:
        _undo.pop()()


def unknown_functions() -> list[str]:
    known = {target.name for target in TARGETS}
    return sorted(name for name in vars(_cl) if name.lstrip("_").startswith("enqueue") and name not in known)


def _open_constructor(cls: type) -> None:
    if not constructors.reaches_init(cls):
        _undo.append(constructors.take_ordinary_way(cls))
        if not constructors.reaches_init(cls):
            problems.append(f"On this Python, clshim cannot see the creation of {cls.__name__} objects.")


def _restore(owner: type, name: str, original: Any, replacement: Any) -> None:
    # A library's patch on top of ours stays. Ours passes calls through while nothing records.
    if vars(owner).get(name) is replacement:
        setattr(owner, name, original)


def _rebind(replacements: dict[int, Any]) -> None:
    """In every module, as `from pyopencl import ...` makes names of its own."""
    wanted = replacements.keys()
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # Not vars(): any attribute access makes a lazy module load itself.
            namespace = ModuleType.__getattribute__(module, "__dict__")
            if not wanted.isdisjoint(map(id, list(namespace.values()))):
                for name, value in list(namespace.items()):
                    if id(value) in replacements:
                        namespace[name] = replacements[id(value)]
