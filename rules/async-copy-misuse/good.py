"""Waits for the tile before it reads it."""

import numpy as np
import pyopencl as cl

SOURCE = """
#define TILE 64
__kernel void mirror(__global const float *source, __global float *mirrored) {
    __local float tile[TILE];
    size_t start = get_group_id(0) * TILE, item = get_local_id(0);
    event_t copied = async_work_group_copy(tile, source + start, TILE, 0);
    wait_group_events(1, &copied);
    mirrored[start + item] = tile[TILE - 1 - item];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
mirror = cl.Program(context, SOURCE).build().mirror

values = np.arange(1 << 12, dtype=np.float32)
source = cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
mirrored = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, values.nbytes)
mirror(queue, values.shape, (64,), source, mirrored)
cl.enqueue_copy(queue, values, mirrored)
print(values[:4], values[-4:])
