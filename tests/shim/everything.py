"""Makes every kind of call that the device supports, and prints the results."""

import numpy as np
import pyopencl as cl
import pyopencl.array
from pyopencl import tools

mf = cl.mem_flags
ctx = cl.create_some_context(interactive=False)
device = ctx.devices[0]
queue = cl.CommandQueue(ctx)
source = (
    "__kernel void scale(__global float *a, float by, __local float *unused) { a[get_global_id(0)] *= by; }"
)
scale = cl.Program(ctx, source).build().scale
host = np.arange(1024, dtype=np.float32)
out = np.zeros_like(host)


def show(name, array):
    print(name, float(np.sum(array, dtype=np.float64)))


def buffers():
    a = cl.Buffer(ctx, mf.READ_WRITE | mf.COPY_HOST_PTR, hostbuf=host)
    b = cl.Buffer(ctx, mf.READ_WRITE, host.nbytes)
    written = cl.enqueue_copy(queue, b, host, is_blocking=False)
    launched = scale(queue, host.shape, None, a, np.float32(2), cl.LocalMemory(16), wait_for=iter([written]))
    cl.enqueue_copy(queue, b, a, byte_count=2048, wait_for=[launched])
    cl.enqueue_fill_buffer(queue, b, np.float32(1), 2048, 1024)
    cl.enqueue_migrate_mem_objects(queue, [a, b])
    cl.enqueue_copy(queue, out, b)
    show("linear", out)

    box = {"region": (16, 4), "buffer_origin": (8, 1), "host_origin": (0, 0), "buffer_pitches": (128,)}
    cl.enqueue_copy(queue, a, host, **box)
    cl.enqueue_copy(
        queue,
        b,
        a,
        src_origin=(8, 1),
        dst_origin=(8, 1),
        region=(16, 4),
        src_pitches=(128,),
        dst_pitches=(128,),
    )
    cl.enqueue_copy(queue, out, b, **box)
    show("rectangles", out)

    scale.set_arg(0, a[2048:])
    part = a.get_sub_region(2048, 1024)
    scale.set_arg(0, part)
    cl.enqueue_nd_range_kernel(queue, scale, (256,), None).wait()
    mapped, _ = cl.enqueue_map_buffer(queue, a, cl.map_flags.READ, 0, host.shape, host.dtype)
    with mapped.base:
        show("mapped", mapped)
    cl.wait_for_events([cl.enqueue_marker(queue), cl.enqueue_barrier(queue)])
    queue.flush()
    b.release()


def images():
    layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    create = getattr(cl, "create_image", cl.Image)
    one, other = (create(ctx, mf.READ_WRITE, layout, shape=(16, 16)) for _ in range(2))
    staging = cl.Buffer(ctx, mf.READ_WRITE, host.nbytes)
    whole = {"origin": (0, 0), "region": (16, 16)}
    cl.enqueue_copy(queue, one, host, **whole)
    cl.enqueue_copy(queue, other, one, src_origin=(0, 0), dest_origin=(0, 0), region=(16, 16))
    cl.enqueue_fill_image(queue, other, np.ones(4, np.float32), (0, 0), (4, 4))
    cl.enqueue_copy(queue, staging, other, offset=0, **whole)
    cl.enqueue_copy(queue, one, staging, offset=0, **whole)
    cl.enqueue_copy(queue, out, one, **whole)
    show("image", out)
    mapped, *_ = cl.enqueue_map_image(queue, one, cl.map_flags.READ, (0, 0), (16, 1), (64,), np.float32)
    show("mapped image", mapped)
    mapped.base.release(queue)


def svm():
    memory = cl.SVM(cl.csvm_empty(ctx, 1024, np.float32, alignment=128))
    cl.enqueue_copy(queue, memory, host)
    cl.enqueue_svm_memfill(queue, memory, np.float32(3), 1024)
    scale(queue, host.shape, None, memory, np.float32(2), cl.LocalMemory(16))
    with memory.map_ro(queue) as mapped:
        show("mapped svm", mapped)
    cl.enqueue_copy(queue, out, memory)
    show("svm", out)
    cl.SVMAllocation(ctx, 4096, 128, cl.svm_mem_flags.READ_WRITE).enqueue_release(queue).wait()


def arrays():
    pool = tools.MemoryPool(tools.ImmediateAllocator(queue))
    for _ in range(3):
        show("array", (cl.array.to_device(queue, host, allocator=pool) + 1).get())
    pool.free_held()


def has_svm():
    try:
        return bool(device.svm_capabilities)
    except cl.Error:
        return False


buffers()
if device.image_support:
    images()
if has_svm():
    svm()
arrays()
queue.finish()
