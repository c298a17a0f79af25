"""Iterates on a buffer in the device's own memory."""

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

field = np.zeros(1 << 22, np.float32)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
buffer = cl.Buffer(context, flags, hostbuf=field)

for _ in range(100):
    step_up(queue, field.shape, None, buffer)

cl.enqueue_copy(queue, field, buffer)
print(field.sum(dtype=np.float64))
