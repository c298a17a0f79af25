"""Centres tiles of values, which it loads with a plain coalesced copy."""

from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = (Path(__file__).resolve().parents[2] / "kernels" / "centre_coalesced.cl").read_text()
SIZE, TILE = 1 << 14, 64

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
centre = cl.Program(context, SOURCE).build().centre

# A spare tile at the end keeps even a misplaced copy inside the buffer.
values = np.random.default_rng(0).random(SIZE + TILE, np.float32)
centred = np.empty(SIZE, np.float32)
values_buffer = cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
centred_buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, centred.nbytes)

centre(queue, (SIZE,), (TILE,), values_buffer, centred_buffer)
cl.enqueue_copy(queue, centred, centred_buffer)
print(f"{np.abs(centred).sum(dtype=np.float64):.4e}")
