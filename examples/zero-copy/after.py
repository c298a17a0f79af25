"""The same as true zero-copy: the arrays start on a page, and the host reads them through a map."""

from pathlib import Path

import numpy as np
import pyopencl as cl

COUNT, STEPS = 1 << 22, 8


def page_aligned(count):
    raw = np.zeros(4 * count + 4096, np.uint8)
    return raw[-raw.ctypes.data % 4096 :][: 4 * count].view(np.float32)


context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = (Path(__file__).resolve().parents[2] / "kernels" / "waves.cl").read_text()
program = cl.Program(context, source).build()
scale, sine_and_cosine = program.scale, program.sine_and_cosine

angle, sine, cosine = (page_aligned(COUNT) for _ in range(3))
angle[:] = np.linspace(0, 1, COUNT)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
buffers = [cl.Buffer(context, flags, hostbuf=array) for array in (angle, sine, cosine)]

for _ in range(STEPS):
    scale(queue, (COUNT,), None, buffers[0], np.float32(1.25))
sine_and_cosine(queue, (COUNT,), None, *buffers)

for buffer in buffers:
    view, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (COUNT,), np.float32)
    with view.base:
        print(f"{view.mean(dtype=np.float64):.4f}")
queue.finish()
