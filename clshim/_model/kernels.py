"""Joins a launch's arguments to what the kernel's source does with them."""

from collections.abc import Mapping
from functools import lru_cache

from clshim._clc import ProgramSource, SourceFile, read_program
from clshim._model.commands import Access, Invocation
from clshim._model.objects import Kernel, Memory, Program
from clshim._trace.records import DeviceInfo


def read_source(kernel: Kernel) -> str | None:
    """Fill in `kernel.source`. Returns why that is not possible, or not wholly."""
    program = read_program_source(kernel.program)
    if program.problem:
        return program.problem
    kernel.source = program.kernels.get(kernel.name)
    return "its definition was not understood" if kernel.source is None else kernel.source.problem


def read_program_source(program: Program) -> ProgramSource:
    if program.source is None:
        return ProgramSource({}, "its program came from a binary or from linking")
    if program._read is None:
        program._read = _read(program.source, program.options, program._headers, _device(program))
    return program._read


def accesses_of(invocation: Invocation, memories: Mapping[int, Memory]) -> tuple[Access, ...]:
    source, arguments = invocation.kernel.source, invocation._arguments
    parameters = source.parameters if source and len(source.parameters) == len(arguments) else None
    accesses = []
    for position, argument in enumerate(arguments):
        if type(argument) is tuple and argument and (memory := memories.get(argument[0])):
            offset, size = argument[1:] if len(argument) == 3 else (0, memory.size)
            start = memory.offset + offset
            if parameters is None:
                accesses.append(Access(memory, start, start + size, None, None, False))
            else:
                used = parameters[position]
                accesses.append(Access(memory, start, start + size, used.reads, used.writes, False, used))
    return tuple(accesses)


def _device(program: Program) -> DeviceInfo:
    return program.context.devices[0]._info


@lru_cache(maxsize=256)
def _read(
    source: SourceFile,
    options: str,
    headers: tuple[tuple[tuple[str, str], SourceFile], ...],
    device: DeviceInfo,
) -> ProgramSource:
    return read_program(source, options, dict(headers), dict.fromkeys(device.extensions.split(), "1"))
