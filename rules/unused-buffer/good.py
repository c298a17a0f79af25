"""Allocates only what it uses."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void add(__global float *total, float amount) {
    total[get_global_id(0)] += amount;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
add = cl.Program(context, SOURCE).build().add

total = np.zeros(4096, np.float32)
total_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=total)

add(queue, total.shape, None, total_buffer, np.float32(1))
cl.enqueue_copy(queue, total, total_buffer)
print(f"{total.sum(dtype=np.float64):.6e}")
