import numpy as np
import pyopencl as cl

SOURCE = "__kernel void number(__global int *a) { a[get_global_id(0)] = get_global_id(0); }"

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
number = cl.Program(context, SOURCE).build().number
numbers = np.empty(128, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, numbers.nbytes)

number(queue, numbers.shape, None, buffer)

cl.enqueue_copy(queue, numbers, buffer)
print(numbers.sum())
