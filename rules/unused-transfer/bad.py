"""Clears a table with an upload, and then fills all of it."""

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

table_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY, 16 << 20)
total = np.zeros(4096, np.float32)
total_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=total)

zeros = np.zeros(table_buffer.size, np.uint8)
for step in range(150):
    cl.enqueue_copy(queue, table_buffer, zeros)  # finding
    cl.enqueue_fill_buffer(queue, table_buffer, np.float32(step), 0, table_buffer.size)
    sample(queue, total.shape, None, table_buffer, total_buffer, np.int32(step))

cl.enqueue_copy(queue, total, total_buffer)
print(f"{total.sum(dtype=np.float64):.6e}")
