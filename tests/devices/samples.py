"""Descriptions of devices and calibrations that these tests share."""

from pathlib import Path

from msgspec.structs import replace

from clshim._devices import parse_calibration
from clshim._devices.measurements import Timing
from clshim._trace.records import DeviceInfo

CPU, GPU, ACCELERATOR = 2, 4, 8
H200_FILE = Path(__file__).with_name("calibrations") / "format-1-nvidia-h200.json"
POCL_FILE = H200_FILE.with_name("format-1-pocl.json")
H200 = parse_calibration(H200_FILE.read_text())
POCL = parse_calibration(POCL_FILE.read_text())


def device(platform, name, driver="1.0", *, kind=GPU, unified=False, **others):
    fields = {
        "platform_version": "OpenCL 3.0",
        "vendor": "",
        "version": "OpenCL 3.0",
        "extensions": "cl_khr_icd",
        "base_alignment": 128,
        "svm_capabilities": 1,
        "timer_resolution": 1,
        "memory_size": 8 << 30,
    }
    return DeviceInfo(
        platform=platform,
        name=name,
        driver_version=driver,
        type=kind,
        unified_memory=unified,
        **fields | others,
    )


H200_INFO = device("NVIDIA CUDA", "NVIDIA H200", "580.178.04", nvidia_integrated=False)


def with_map_cost(measurements, placement, best, slow=None):
    """The measurements, had one placement's largest map and unmap each taken this much over the smallest."""

    def curve(old):
        fixed = old[0].best
        return (old[0], Timing(old[-1].size, fixed + best, fixed + (slow or best), fixed + (slow or best)))

    memories = tuple(
        replace(memory, map=curve(memory.map), unmap=curve(memory.unmap))
        if memory.placement is placement
        else memory
        for memory in measurements.memories
    )
    return replace(measurements, memories=memories)
