"""Maps all of a coarse-grained allocation after each step, to look at a few elements."""

# targets: nvidia, amd-discrete, amd-apu

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void step_up(__global float *field) {
    field[get_global_id(0)] += 1;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
step_up = cl.Program(context, SOURCE).build().step_up

field = cl.csvm_empty(context, 1 << 23, np.float32)
whole = cl.SVM(field)
with whole.map_rw(queue) as view:
    view[:] = 0

probes = []
for _ in range(200):
    step_up(queue, field.shape, None, whole)
    with whole.map_ro(queue) as view:  # finding
        probes.append(float(view[:16].sum()))
queue.finish()
print(sum(probes))
