"""Makes a download wait for the kernel in another queue."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void twice(__global float *data) { data[get_global_id(0)] *= 2; }
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
twice = cl.Program(context, SOURCE).build().twice
flags = cl.mem_flags

transfers = cl.CommandQueue(context)
data = np.ones(4096, np.float32)
buffer = cl.Buffer(context, flags.READ_WRITE | flags.COPY_HOST_PTR, hostbuf=data)

doubled = twice(queue, data.shape, None, buffer)
queue.flush()
cl.enqueue_copy(transfers, data, buffer, wait_for=[doubled])

queue.finish()
print(data.sum())
