"""pyopencl.array written as if it were NumPy, with the mistakes that this invites."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import clmath
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel

N = 1 << 19
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
rng = np.random.default_rng(0)


def relax(field):
    for _ in range(30):
        field = 0.5 * (field + clmath.cos(field))  # finding: buffer-churn
    return field


def weigh(field, weights):
    for _ in range(30):
        field *= cla.to_device(queue, weights)  # finding: redundant-upload


def damp(values):
    for _ in range(30):
        on_device = cla.to_device(queue, values)  # finding: round-trip
        on_device *= 0.99
        values = on_device.get()
    return values


def clip(field, ceiling):
    kernel = ElementwiseKernel(context, "float *x, float top", "x[i] = fmin(x[i], top)", "clip")
    kernel(field, ceiling)  # finding: repeated-build


def peak(field):
    largest = ("0", "fmax(a, b)", "x[i]", "const float *x")
    kernel = ReductionKernel(context, np.float32, *largest)  # finding: repeated-build
    return float(kernel(field).get())


def one_by_one(field):
    for i in range(400):
        field[i] = np.float32(i)
    return sum(float(field[i].get()) for i in range(0, 1200, 3))  # finding: small-transfers


field = relax(cla.to_device(queue, rng.random(N, np.float32)))
weigh(field, 1 + rng.random(N, np.float32) / 100)
total = float(damp(rng.random(N, np.float32)).sum(dtype=np.float64))
for step in range(5):
    clip(field, 1 - step / 100)
    total += peak(field)
total += one_by_one(field)
print(f"checksum {total:.6e}")
