import pytest
from placing import program_of, verdicts

RULE = "uncached-host-read"

program = program_of("""
looked = cl.Buffer(ctx, mf.READ_ONLY | ALLOC, 4 * N)
cl.enqueue_map_buffer(queue, looked, READ, 0, N, F)[0].base.release(queue)  # read
written = cl.Buffer(ctx, mf.READ_ONLY | mf.HOST_WRITE_ONLY | ALLOC, 4 * N)
cl.enqueue_map_buffer(queue, written, WRITE, 0, N, F)[0].base.release(queue)  # written
cached = cl.Buffer(ctx, RW | ALLOC, 4 * N)
cl.enqueue_map_buffer(queue, cached, READ, 0, N, F)[0].base.release(queue)  # cached
default = cl.Buffer(ctx, mf.READ_ONLY, 4 * N)
cl.enqueue_map_buffer(queue, default, READ, 0, N, F)[0].base.release(queue)  # default
either = cl.Buffer(ctx, mf.READ_ONLY | ALLOC, 4 * N)
view, _ = cl.enqueue_map_buffer(queue, either, READ | WRITE, 0, N, F)  # either
with view.base:
    view[:] = 3.25
up = cl.Buffer(ctx, mf.READ_ONLY | ALLOC, 4 * N)
source, _ = cl.enqueue_map_buffer(queue, up, READ | WRITE, 0, N, F)  # staging for uploads
cl.enqueue_copy(queue, default, source)
down = cl.Buffer(ctx, mf.READ_ONLY | ALLOC, 4 * N)
destination, _ = cl.enqueue_map_buffer(queue, down, READ | WRITE, 0, N, F)
cl.enqueue_copy(queue, destination, default)  # download
""")


@pytest.mark.parametrize("target", ["amd-apu-windows", "amd-discrete-windows", "amd-legacy"])
def test_fires_on_reads_of_write_combined_memory(program, target):
    assert verdicts(program, RULE, target) == {"read": "warning", "download": "warning", "either": "note"}


@pytest.mark.parametrize("target", ["amd-apu", "amd-discrete", "nvidia", "intel-igpu", "cpu"])
def test_quiet_on_other_drivers(program, target):
    assert verdicts(program, RULE, target) == {}
