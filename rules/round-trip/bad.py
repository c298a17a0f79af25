"""Takes the state to the host and back between steps."""

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void advance(__global float *state, int step) {
    state[get_global_id(0) * 1024 + step] += 1;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
advance = cl.Program(context, SOURCE).build().advance

state = np.random.default_rng(0).random(4096 * 1024, dtype=np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, state.nbytes)

for step in range(100):
    cl.enqueue_copy(queue, buffer, state)  # finding
    advance(queue, (4096,), None, buffer, np.int32(step))
    cl.enqueue_copy(queue, state, buffer)

print(f"{state.sum(dtype=np.float64):.6e}")
