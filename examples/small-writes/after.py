"""Mixes a whole recording with one write, one launch and one read."""

from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = (Path(__file__).resolve().parents[2] / "kernels" / "mix.cl").read_text()
BLOCKS, CHANNELS, SAMPLES = 390, 16, 256

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
mix_blocks = cl.Program(context, SOURCE).build().mix_blocks

recording = np.random.default_rng(0).random((BLOCKS, CHANNELS, SAMPLES), np.float32)
mixed = np.empty((BLOCKS, SAMPLES), np.float32)
blocks_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY, recording.nbytes)
mixed_buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, mixed.nbytes)

cl.enqueue_copy(queue, blocks_buffer, recording)
mix_blocks(queue, (SAMPLES, BLOCKS), None, blocks_buffer, mixed_buffer, np.int32(CHANNELS))
cl.enqueue_copy(queue, mixed, mixed_buffer)

print(f"{mixed.sum(dtype=np.float64):.6e}")
