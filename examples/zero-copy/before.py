"""Scales angles and takes their sines and cosines, in USE_HOST_PTR arrays that are never mapped."""

from pathlib import Path

import numpy as np
import pyopencl as cl

COUNT, STEPS = 1 << 22, 8

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = (Path(__file__).resolve().parents[2] / "kernels" / "waves.cl").read_text()
program = cl.Program(context, source).build()
scale, sine_and_cosine = program.scale, program.sine_and_cosine

angle, sine, cosine = (np.zeros(COUNT, np.float32) for _ in range(3))
angle[:] = np.linspace(0, 1, COUNT)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
buffers = [cl.Buffer(context, flags, hostbuf=array) for array in (angle, sine, cosine)]

for _ in range(STEPS):
    scale(queue, (COUNT,), None, buffers[0], np.float32(1.25))
sine_and_cosine(queue, (COUNT,), None, *buffers)
queue.finish()

for array in (angle, sine, cosine):
    print(f"{array.mean(dtype=np.float64):.4f}")
