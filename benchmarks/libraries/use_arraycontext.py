"""arraycontext: many pendulums, first with a pool and device arrays, then carelessly."""

import numpy as np
import pyopencl as cl
from arraycontext import PyOpenCLArrayContext
from pyopencl.tools import ImmediateAllocator, MemoryPool

N = 1 << 17
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
rng = np.random.default_rng(0)


def swing(actx, steps):
    angle, speed = actx.from_numpy(rng.random(N)), actx.zeros(N, np.float64)
    for _ in range(steps):
        speed = speed - 0.01 * angle
        angle = angle + 0.01 * speed
    return float(actx.np.sum(angle * angle))


def swing_carelessly(actx, steps):
    angle, speed, stiffness = actx.from_numpy(rng.random(N)), actx.zeros(N, np.float64), rng.random(N)
    for _ in range(steps):
        force = actx.from_numpy(stiffness)  # finding: redundant-upload
        speed = speed - 0.01 * force * actx.np.sin(angle)  # finding: repeated-build, buffer-churn
        angle = actx.thaw(actx.freeze(angle + 0.01 * speed))
    return float(actx.np.sum(angle * angle))


total = swing(PyOpenCLArrayContext(queue, allocator=MemoryPool(ImmediateAllocator(queue))), 150)
total += swing_carelessly(PyOpenCLArrayContext(queue), 8)
print(f"checksum {total:.6e}")
