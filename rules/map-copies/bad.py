"""Maps a default buffer, which an AMD APU copies."""

# targets: amd-apu, amd-apu-windows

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
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * count)
cl.enqueue_fill_buffer(queue, buffer, np.float32(0), 0, buffer.size)

total = 0.0
for _ in range(60):
    step_up(queue, (count,), None, buffer)
    view, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, (count,), np.float32)  # finding
    with view.base:
        total += float(view[::4096].sum())
queue.finish()
print(total)
