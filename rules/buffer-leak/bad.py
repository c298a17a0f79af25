"""Keeps every step's scratch space, although it never looks at it again."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void sample(__global const float *table, __global float *total, int step) {
    size_t i = get_global_id(0);
    total[i] += table[i * 1024 + step];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
sample = cl.Program(context, SOURCE).build().sample

total = np.zeros(4096, np.float32)
total_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=total)

history = []
for step in range(20):
    scratch = cl.Buffer(context, cl.mem_flags.READ_WRITE, 16 << 20)  # finding
    cl.enqueue_fill_buffer(queue, scratch, np.float32(step), 0, scratch.size)
    sample(queue, total.shape, None, scratch, total_buffer, np.int32(step))
    cl.enqueue_copy(queue, total, total_buffer)
    history.append(scratch)

print(f"{total.sum(dtype=np.float64):.6e}")
