"""Updates a READ_ONLY buffer in place."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void twice(__global float *data) { data[get_global_id(0)] *= 2; }
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
twice = cl.Program(context, SOURCE).build().twice
flags = cl.mem_flags

data = np.ones(4096, np.float32)
buffer = cl.Buffer(context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=data)

twice(queue, data.shape, None, buffer)  # finding

cl.enqueue_copy(queue, data, buffer)
print(data.sum())
