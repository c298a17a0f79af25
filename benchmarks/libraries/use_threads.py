"""pyopencl.array in worker threads, each with a queue and an SVM pool of its own, and one shared table."""

from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import clmath
from pyopencl.tools import SVMAllocator, SVMPool

N = 1 << 19
context = cl.create_some_context(interactive=False)
table = cla.to_device(cl.CommandQueue(context), np.linspace(0, 1, N, dtype=np.float32))


def work(seed):
    queue = cl.CommandQueue(context)
    pool = SVMPool(SVMAllocator(context, alignment=0, queue=queue))
    rng = np.random.default_rng(seed)
    shared = table.with_queue(queue)
    total = 0.0
    for _ in range(40):
        drawn = rng.random(N, np.float32)
        samples = cla.to_device(queue, drawn, pool)  # finding: pageable-transfer (nvidia amd-discrete)
        with kernels:
            energy = cla.sum(clmath.exp(-samples) * shared)
        total += float(energy.get())
    return total


# pyopencl shares its kernel objects, whose arguments only one thread may set at a time.
kernels = Lock()
with ThreadPoolExecutor(3) as workers:
    print(f"checksum {sum(workers.map(work, range(3))):.5e}")
