"""The same three routes, with aligned memory and with maps of just the elements that are read.

Name routes to run only those: coarse, fine, host-ptr.
"""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

COUNT, STEPS, PROBES = 1 << 22, 30, 16

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = (Path(__file__).resolve().parents[2] / "kernels" / "logistic.cl").read_text()
program = cl.Program(context, source).build()
# NVIDIA's driver refuses a buffer for an argument that was SVM before, so buffers get a kernel of their own.
logistic, logistic_on_buffer = (cl.Kernel(program, "logistic") for _ in range(2))
start = np.linspace(0.1, 0.9, COUNT, dtype=np.float32)


def coarse():
    x = cl.csvm_empty(context, COUNT, np.float32)
    with cl.SVM(x).map_rw(queue) as view:
        view[:] = start
    for _ in range(STEPS):
        logistic(queue, (COUNT,), None, cl.SVM(x))
        with cl.SVM(x[:PROBES]).map_ro(queue) as view:
            yield float(view.sum())
    queue.finish()


def fine():
    x = cl.fsvm_empty(context, COUNT, np.float32)
    x[:] = start
    for _ in range(STEPS):
        logistic(queue, (COUNT,), None, cl.SVM(x))
        queue.finish()
        yield float(x[:PROBES].sum())


def host_ptr():
    raw = np.empty(start.nbytes + 4096, np.uint8)
    x = raw[-raw.ctypes.data % 4096 :][: start.nbytes].view(np.float32)
    x[:] = start
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=x)
    flags = cl.map_flags.READ
    for _ in range(STEPS):
        logistic_on_buffer(queue, (COUNT,), None, buffer)
        view, _ = cl.enqueue_map_buffer(queue, buffer, flags, 0, (PROBES,), np.float32)
        with view.base:
            yield float(view.sum())
    queue.finish()


routes = {"coarse": coarse, "fine": fine, "host-ptr": host_ptr}
has_fine = queue.device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_BUFFER
for name in sys.argv[1:] or routes:
    if name == "fine" and not has_fine:
        print("fine: not offered by this device")
    else:
        print(f"{name}: {sum(routes[name]()):.4f}")
