"""boxtree: sort moving particles into a quadtree."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from boxtree import TreeBuilder
from pytools.obj_array import new_1d

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
rng = np.random.default_rng(0)
build = TreeBuilder(context)

positions = rng.standard_normal((2, 20_000))
total = 0
for _ in range(6):
    positions += rng.standard_normal(positions.shape) / 20
    particles = new_1d([cla.to_device(queue, axis) for axis in positions])
    tree, _ = build(queue, particles, max_particles_in_box=30)  # finding: buffer-churn
    total += int(tree.box_levels.get(queue)[: tree.nboxes].sum(dtype=np.int64))
print("checksum", total)
