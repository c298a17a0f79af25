"""pyopencl's scan, reduction, sort, filter, list builder and random numbers, used with care."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import clmath
from pyopencl.algorithm import ListOfListsBuilder, RadixSort, copy_if
from pyopencl.clrandom import PhiloxGenerator
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import InclusiveScanKernel
from pyopencl.tools import ImmediateAllocator, MemoryPool

N = 1 << 17
DIVISORS = """
void generate(LIST_ARG_DECL USER_ARG_DECL index_type i)
{
    for (int d = 2; d < 8; ++d)
        if (keys[i] % d == 0) APPEND_divisors(d);
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
pool = MemoryPool(ImmediateAllocator(queue))
generator = PhiloxGenerator(context, seed=1)
to_key = ElementwiseKernel(context, "int *key, const float *x", "key[i] = (int) (255 * x[i])", "to_key")
running_sum = InclusiveScanKernel(context, np.int32, "a + b", neutral="0")
count_odd = ReductionKernel(context, np.int32, "0", "a + b", "key[i] & 1", "const int *key")
sort = RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
divisors = ListOfListsBuilder(context, [("divisors", np.int32)], DIVISORS, arg_decls="int *keys")

x = cla.empty(queue, N, np.float32, allocator=pool)
keys = cla.empty(queue, N, np.int32, allocator=pool)
total = 0
for _ in range(25):
    generator.fill_uniform(x)
    to_key(keys, clmath.sqrt(x))
    (ordered,), _ = sort(keys, key_bits=8, allocator=pool)
    large, count, _ = copy_if(ordered, "ary[i] > 200")
    lists, _ = divisors(queue, N, keys, allocator=pool)
    steps = ordered[1:] - ordered[:-1]
    running_sum(steps, allocator=pool)
    total += int(count_odd(large[: int(count.get())], allocator=pool).get())
    total += int(steps[-1].get()) + lists["divisors"].count
print("checksum", total)
