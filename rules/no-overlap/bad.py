"""Sends, processes and fetches one window of a signal after another."""
# targets: nvidia, amd-discrete

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void iterate(__global float *samples, int steps) {
    float x = samples[get_global_id(0)];
    for (int i = 0; i < steps; i++) x = 3.5f * x * (1 - x);
    samples[get_global_id(0)] = x;
}
"""
SIZE, HOP = 1 << 22, 1 << 12

context = cl.create_some_context(interactive=False)
iterate = cl.Program(context, SOURCE).build().iterate
# It takes far more work to keep a GPU busy.
passes, steps = (8, 1) if context.devices[0].type & cl.device_type.CPU else (400, 4096)
queue = cl.CommandQueue(context)


def pinned(count):
    buffer = cl.Buffer(context, cl.mem_flags.ALLOC_HOST_PTR, 4 * count)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    return cl.enqueue_map_buffer(queue, buffer, flags, 0, (count,), np.float32)[0]


signal = pinned(SIZE + passes * HOP)
np.random.default_rng(0).random(out=signal, dtype=np.float32)
result = pinned(SIZE)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * SIZE)

total = 0.0
for number in range(passes):
    window = signal[number * HOP :][:SIZE]
    cl.enqueue_copy(queue, buffer, window)  # finding
    iterate(queue, (SIZE,), None, buffer, np.int32(steps))
    cl.enqueue_copy(queue, result, buffer)
    total += float(result[:HOP].sum())
print(f"{total:.6e}")
