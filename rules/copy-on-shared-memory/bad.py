"""Downloads the whole field after each step."""

# targets: cpu, intel-igpu, amd-apu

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
field = np.empty(count, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, field.nbytes)
cl.enqueue_fill_buffer(queue, buffer, np.float32(0), 0, buffer.size)

total = 0.0
for _ in range(50):
    step_up(queue, (count,), None, buffer)
    cl.enqueue_copy(queue, field, buffer)  # finding
    total += float(field[::4096].sum())
print(total)
