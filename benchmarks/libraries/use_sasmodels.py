"""sasmodels: scattering curves of polydisperse cylinders, first as a fit does it and then the easy way."""

import os

import numpy as np

os.environ["SAS_OPENCL"] = "0:0"

from sasmodels.core import load_model
from sasmodels.direct_model import call_kernel

model = load_model("cylinder", dtype="single", platform="ocl")
assert type(model).__name__ == "GpuModel", "sasmodels fell back to the host"
q = np.geomspace(1e-3, 0.5, 200)
kernel = model.make_kernel([q])
total = 0.0
for radius in np.linspace(10, 60, 150):
    total += call_kernel(kernel, {"radius": radius, "radius_pd": 0.1, "radius_pd_n": 4}).sum()

qx, qy = (axis.ravel() for axis in np.meshgrid(*2 * [np.linspace(-0.2, 0.2, 192)]))
for angle in range(0, 90, 3):
    detector = model.make_kernel([qx, qy])  # finding: redundant-upload
    total += call_kernel(detector, {"theta": angle}).sum()
print(f"checksum {total:.5e}")
