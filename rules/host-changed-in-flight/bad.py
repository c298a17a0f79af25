"""Refills an array while its upload may still be reading it."""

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
flags = cl.mem_flags

frame, total = np.zeros((2, 4096), np.float32)
frame_buffer = cl.Buffer(context, flags.READ_ONLY, frame.nbytes)
total_buffer = cl.Buffer(context, flags.READ_WRITE | flags.COPY_HOST_PTR, hostbuf=total)

for number in range(1, 5):
    frame[:] = number
    uploaded = cl.enqueue_copy(queue, frame_buffer, frame, is_blocking=False)  # finding
    add(queue, frame.shape, None, frame_buffer, total_buffer)

cl.enqueue_copy(queue, total, total_buffer)
print(total.sum())
