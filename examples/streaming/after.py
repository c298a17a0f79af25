"""Streams chunks of a signal through two queues in turn, from pinned memory."""

import sys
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

properties = cl.command_queue_properties.PROFILING_ENABLE if "--profile" in sys.argv else 0
queues = [cl.CommandQueue(context, properties=properties) for _ in range(2)]
buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, chunks[0].nbytes) for _ in queues]


def pinned(queue):
    buffer = cl.Buffer(context, cl.mem_flags.ALLOC_HOST_PTR, chunks[0].nbytes)
    flags = cl.map_flags.READ | cl.map_flags.WRITE
    return cl.enqueue_map_buffer(queue, buffer, flags, 0, (SIZE,), np.float32)[0]


stages = [pinned(queue) for queue in queues]
events = [[], []]

total = 0.0
for number in range(count + 2):
    lane = number % 2
    queue, buffer, stage = queues[lane], buffers[lane], stages[lane]
    if number >= 2:
        cl.wait_for_events(events[lane])
        total += float(stage[::1024].sum())
    if number < count:
        stage[:] = chunks[number]
        events[lane] = [
            cl.enqueue_copy(queue, buffer, stage, is_blocking=False),
            iterate(queue, stage.shape, None, buffer, np.int32(steps)),
            cl.enqueue_copy(queue, stage, buffer, is_blocking=False),
        ]
        queue.flush()
print(f"{total:.6e}")
