"""Streams chunks of a signal through one queue, from ordinary host memory."""

from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = (Path(__file__).resolve().parents[2] / "kernels" / "iterate.cl").read_text()
SIZE, HOP = 1 << 21, 1 << 14

context = cl.create_some_context(interactive=False)
iterate = cl.Program(context, SOURCE).build().iterate
# It takes far more work to keep a GPU busy.
count, steps = (24, 2) if context.devices[0].type & cl.device_type.CPU else (128, 32768)
signal = np.random.default_rng(0).random(SIZE + count * HOP, np.float32)
chunks = [signal[number * HOP :][:SIZE] for number in range(count)]

queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, chunks[0].nbytes)
result = np.empty_like(chunks[0])

total = 0.0
for chunk in chunks:
    cl.enqueue_copy(queue, buffer, chunk)
    iterate(queue, chunk.shape, None, buffer, np.int32(steps))
    cl.enqueue_copy(queue, result, buffer)
    total += float(result[::1024].sum())
print(f"{total:.6e}")
