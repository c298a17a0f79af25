"""Fills a buffer with one transfer before each launch."""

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

frames = np.random.default_rng(0).random((100, 128, 256), dtype=np.float32)
total = np.zeros_like(frames[0])
frame_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY, total.nbytes)
total_buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=total)

for frame in frames:
    cl.enqueue_copy(queue, frame_buffer, frame)
    add(queue, (total.size,), None, frame_buffer, total_buffer)

cl.enqueue_copy(queue, total, total_buffer)
print(f"{total.sum(dtype=np.float64):.6e}")
