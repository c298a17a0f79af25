"""The rule API. The built-in rules use nothing else. `docs/writing-a-rule.md` describes it."""

from clshim._clc import Parameter
from clshim._devices import Profile
from clshim._flags import MapFlags, MemFlags, QueueFlags
from clshim._model.commands import Access, Command
from clshim._model.objects import Device, Kernel, Mapping, Memory, Program, Queue
from clshim._model.run import Run
from clshim._model.sites import Location, Site
from clshim._trace.records import MemoryKind, Op, Origin
from clshim._units import KiB, MiB, format_bytes, format_seconds, plural
from clshim.advisor._findings import Finding, Related, Saving, Severity, inside_library
from clshim.advisor._helpers import group_by
from clshim.advisor._placement import Placement, placement, zero_copy_code
from clshim.advisor._target import Target
from clshim.advisor._traffic import Traffic, copying_maps, map_bytes, traffic

__all__ = [
    "Access",
    "Command",
    "Device",
    "Finding",
    "Kernel",
    "KiB",
    "Location",
    "MapFlags",
    "Mapping",
    "MemFlags",
    "Memory",
    "MemoryKind",
    "MiB",
    "Op",
    "Origin",
    "Parameter",
    "Placement",
    "Profile",
    "Program",
    "Queue",
    "QueueFlags",
    "Related",
    "Run",
    "Saving",
    "Severity",
    "Site",
    "Target",
    "Traffic",
    "copying_maps",
    "format_bytes",
    "format_seconds",
    "group_by",
    "inside_library",
    "map_bytes",
    "placement",
    "plural",
    "traffic",
    "zero_copy_code",
]
