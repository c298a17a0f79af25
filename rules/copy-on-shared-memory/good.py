"""Looks at the field where it lies after each step."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void step_up(__global float *field) {
    field[get_global_id(0)] += 1;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
step_up = cl.Program(context, SOURCE).build().step_up

count = 1 << 23
raw = np.empty(4 * count + 4096, np.uint8)
block = raw[-raw.ctypes.data % 4096 :][: 4 * count]
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=block)
cl.enqueue_fill_buffer(queue, buffer, np.float32(0), 0, buffer.size)

total = 0.0
for _ in range(50):
    step_up(queue, (count,), None, buffer)
    field, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (count,), np.float32)
    with field.base:
        total += float(field[::4096].sum())
queue.finish()
print(total)
