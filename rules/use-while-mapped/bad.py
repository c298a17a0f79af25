"""Launches a kernel on a buffer that is still mapped."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void twice(__global float *data) { data[get_global_id(0)] *= 2; }
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
twice = cl.Program(context, SOURCE).build().twice
flags = cl.mem_flags

result = np.empty(4096, np.float32)
buffer = cl.Buffer(context, flags.READ_WRITE | flags.ALLOC_HOST_PTR, result.nbytes)

view, _ = cl.enqueue_map_buffer(
    queue, buffer, cl.map_flags.WRITE_INVALIDATE_REGION, 0, result.shape, result.dtype
)
view[:] = 1
twice(queue, result.shape, None, buffer)  # finding
view.base.release(queue)

cl.enqueue_copy(queue, result, buffer)
print(result.sum())
