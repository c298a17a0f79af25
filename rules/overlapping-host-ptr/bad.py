"""Wraps one array in two buffers, writes one and reads the other."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void twice(__global float *data) { data[get_global_id(0)] *= 2; }
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
twice = cl.Program(context, SOURCE).build().twice
flags = cl.mem_flags

block = np.zeros(4096 + 4 * 4096, np.uint8)
start = (4096 - block.ctypes.data) % 4096
data = block[start : start + 4 * 4096].view(np.float32)
data[:] = 1
buffer = cl.Buffer(context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=data)
head = cl.Buffer(context, flags.READ_WRITE | flags.USE_HOST_PTR, hostbuf=data[:1024])  # finding

twice(queue, (1024,), None, head)
result, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, data.shape, data.dtype)
with result.base:
    print(result.sum())
queue.finish()
