"""The rule API. The built-in rules use nothing else. `docs/writing-a-rule.md` describes it."""

from clshim._clc import FaultKind, Parameter
from clshim._devices import Profile
from clshim._flags import MapFlags, MemFlags, QueueFlags
from clshim._model.async_copies import CopyMisuse, KernelCopies, KernelLine, async_copies
from clshim._model.builds import repeated_builds
from clshim._model.commands import Access, Command
from clshim._model.contents import RepeatedUpload, repeated_uploads, round_trips
from clshim._model.hazards import Hazard
from clshim._model.host_buffers import host_overlaps, unfetched_results
from clshim._model.host_changes import changes_in_flight, unmapped_changes
from clshim._model.lifetimes import Lifetime, lifetimes
from clshim._model.mapped_use import uses_while_mapped
from clshim._model.objects import Context, Device, Kernel, Mapping, Memory, Program, Queue
from clshim._model.overlap import Overlap, concurrent_pairs, measure_overlap
from clshim._model.races import unordered_accesses
from clshim._model.run import Run
from clshim._model.sites import Location, Site
from clshim._model.turns import Turn, needless_turns
from clshim._model.unused import unused_uploads
from clshim._trace.records import MemoryKind, Op, Origin
from clshim._units import KiB, MiB, format_bytes, format_seconds, plural
from clshim.advisor._allocation import allocation_saving
from clshim.advisor._findings import Finding, Related, Saving, Severity, inside_library, related_lines
from clshim.advisor._helpers import group_by
from clshim.advisor._placement import Placement, placement, zero_copy_code
from clshim.advisor._target import Target
from clshim.advisor._traffic import Traffic, copying_maps, map_bytes, map_commands, map_seconds_saved, traffic

__all__ = [
    "Access",
    "Command",
    "Context",
    "CopyMisuse",
    "Device",
    "FaultKind",
    "Finding",
    "Hazard",
    "Kernel",
    "KernelCopies",
    "KernelLine",
    "KiB",
    "Lifetime",
    "Location",
    "MapFlags",
    "Mapping",
    "MemFlags",
    "Memory",
    "MemoryKind",
    "MiB",
    "Op",
    "Origin",
    "Overlap",
    "Parameter",
    "Placement",
    "Profile",
    "Program",
    "Queue",
    "QueueFlags",
    "Related",
    "RepeatedUpload",
    "Run",
    "Saving",
    "Severity",
    "Site",
    "Target",
    "Traffic",
    "Turn",
    "allocation_saving",
    "async_copies",
    "changes_in_flight",
    "concurrent_pairs",
    "copying_maps",
    "format_bytes",
    "format_seconds",
    "group_by",
    "host_overlaps",
    "inside_library",
    "lifetimes",
    "map_bytes",
    "map_commands",
    "map_seconds_saved",
    "measure_overlap",
    "needless_turns",
    "placement",
    "plural",
    "related_lines",
    "repeated_builds",
    "repeated_uploads",
    "round_trips",
    "traffic",
    "unfetched_results",
    "unmapped_changes",
    "unordered_accesses",
    "unused_uploads",
    "uses_while_mapped",
    "zero_copy_code",
]
