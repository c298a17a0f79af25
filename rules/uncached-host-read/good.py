"""Reads back an input that stays cached."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void add(__global const float *frame, __global float *total) {
    total[get_global_id(0)] += frame[get_global_id(0)];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
add = cl.Program(context, SOURCE).build().add

count = 1 << 20
frame = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, 4 * count)
total = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * count)
cl.enqueue_fill_buffer(queue, total, np.float32(0), 0, total.size)
rng = np.random.default_rng(0)

brightest = 0.0
for _ in range(20):
    view, _ = cl.enqueue_map_buffer(queue, frame, cl.map_flags.WRITE, 0, (count,), np.float32)
    with view.base:
        rng.random(dtype=np.float32, out=view)
    add(queue, (count,), None, frame, total)
    view, _ = cl.enqueue_map_buffer(queue, frame, cl.map_flags.READ, 0, (count,), np.float32)
    with view.base:
        brightest = max(brightest, view.max())

result = np.empty(count, np.float32)
cl.enqueue_copy(queue, result, total)
print(brightest, result.sum(dtype=np.float64))
