"""Mixes a recording block by block, with one write for each channel of a block."""

from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = (Path(__file__).resolve().parents[2] / "kernels" / "mix.cl").read_text()
BLOCKS, CHANNELS, SAMPLES = 390, 16, 256

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
mix_channels = cl.Program(context, SOURCE).build().mix_channels

recording = np.random.default_rng(0).random((BLOCKS, CHANNELS, SAMPLES), np.float32)
mixed = np.empty((BLOCKS, SAMPLES), np.float32)
block_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY, recording[0].nbytes)
mixed_buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, mixed[0].nbytes)

for block, result in zip(recording, mixed, strict=True):
    for number, channel in enumerate(block):
        cl.enqueue_copy(queue, block_buffer, channel, dst_offset=number * channel.nbytes)
    mix_channels(queue, (SAMPLES,), None, block_buffer, mixed_buffer, np.int32(CHANNELS))
    cl.enqueue_copy(queue, result, mixed_buffer)

print(f"{mixed.sum(dtype=np.float64):.6e}")
