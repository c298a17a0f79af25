"""Keeps each kernel's tag up to date with the arguments that are set on it."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import pyopencl as cl

from clshim._shim import memories, recorder
from clshim._shim.calls import programs
from clshim._shim.wrap import Function, named_like, observed, replaces
from clshim._trace.records import Argument


def _describe(value: Any) -> Argument:
    if isinstance(value, memories.SVM_POINTER):
        memory, offset = memories.find_svm(value)
        return (memory, offset, value.size or 0)
    if isinstance(value, cl.LocalMemory):
        return f"{value.size} bytes of local memory"
    if isinstance(value, (np.ndarray, np.generic)):
        return f"{value.nbytes} bytes"  # Array contents are never stored.
    return None if value is None else type(value).__name__


def _integer(value: int) -> Argument:
    """One that is too long for the trace was given for a floating-point parameter."""
    return int(value) if value.bit_length() < 64 or 0 < value < 1 << 64 else float(value)


_converters: dict[type, Callable[[Any], Argument]] = {}
"""The quickest way from each type of argument to its record. It may fail on an object without a tag."""


def _convert(value: Any) -> Argument:
    if isinstance(value, cl.MemoryObjectHolder):
        _converters[type(value)] = attrgetter("_clshim.argument")
        return memories.tag_of(value).argument
    if isinstance(value, int):
        _converters[type(value)] = _integer
    elif isinstance(value, np.integer) and not isinstance(value, np.timedelta64):
        _converters[type(value)] = int
    elif isinstance(value, (float, np.floating)):
        _converters[type(value)] = float
    return _converters.setdefault(type(value), _describe)(value)


def _set_many(original: Function, stride: int) -> Function:
    """For pyopencl's generated invokers, which pass a flat tuple: index, maybe a type code, value, ..."""

    @named_like(original)
    def set_arguments(kernel: Any, flat: Any) -> None:
        try:
            original(kernel, flat)
            if recorder.active:
                try:
                    tag = kernel._clshim
                    if tag.epoch != recorder.epoch:
                        raise AttributeError
                    arguments, end = tag.arguments, len(flat)
                    while end:
                        value = flat[end - 1]
                        end -= stride
                        arguments[flat[end]] = _converters[type(value)](value)
                except Exception as error:
                    recorder.pass_on_if_from_handler(error)
                    _set_slowly(kernel, flat[::stride], flat[stride - 1 :: stride])
        except BaseException as error:
            recorder.hide_frames(error)
            raise

    return set_arguments


def _set_slowly(kernel: Any, indices: Any, values: Any) -> None:
    try:
        arguments = programs.tag_of(kernel).arguments
        for index, value in zip(indices, values, strict=True):
            arguments[index] = _convert(value)
    except Exception as error:
        recorder.fault(error)


replaces("Kernel._set_arg_multi", "Kernel._set_arg_buf_multi")(lambda original: _set_many(original, 2))
replaces("Kernel._set_arg_buf_pack_multi")(lambda original: _set_many(original, 3))


@replaces("Kernel.set_arg", "Kernel._set_arg_null", "Kernel._set_arg_buf", "Kernel._set_arg_svm")
def _set_one(original: Function) -> Function:
    def note(_: None, kernel: Any, arg_index: Any, arg: Any = None) -> None:
        _set_slowly(kernel, [arg_index], [arg])

    return observed(original, note)
