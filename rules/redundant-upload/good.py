"""Uploads the table once."""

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

table = np.random.default_rng(0).random(4096 * 1024, dtype=np.float32)
table_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY, table.nbytes)
total = np.zeros(4096, np.float32)
total_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=total)

cl.enqueue_copy(queue, table_buffer, table)
for step in range(200):
    sample(queue, total.shape, None, table_buffer, total_buffer, np.int32(step))

cl.enqueue_copy(queue, total, total_buffer)
print(f"{total.sum(dtype=np.float64):.6e}")
