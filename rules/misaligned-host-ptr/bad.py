"""Shares a plain NumPy array, which is aligned to 16 bytes."""

# targets: intel-igpu, amd-legacy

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

count = 1 << 22
field = np.zeros(count, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=field)  # finding

total = 0.0
for _ in range(60):
    step_up(queue, (count,), None, buffer)
    view, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (count,), np.float32)
    with view.base:
        total += float(view[::4096].sum())
queue.finish()
print(total)
