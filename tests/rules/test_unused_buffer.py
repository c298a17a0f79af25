import pytest
from waste import SETUP, only

RULE = "unused-buffer"

QUIET = {
    "a small one": "spare = new(4096)",
    "a staging buffer": """
staging = cl.Buffer(ctx, mf.ALLOC_HOST_PTR, 4 << 20)
pinned, _ = cl.enqueue_map_buffer(queue, staging, cl.map_flags.WRITE, 0, (N,), np.float32)
cl.enqueue_copy(queue, a, pinned)
""",
    "a handle for native code": "handle = new(4 << 20).int_ptr",
    "used through a sub-buffer": "use(new(4 << 20)[:4096])",
    "stocking a pool": """
pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
pool.allocate(4 << 20).release()
use(a)
""",
    "a program that is cut short": "spare = new(4 << 20)\nimport os; os._exit(0)",
}


def test_fires_once_for_a_line(traced):
    body = "spares = [cl.Buffer(ctx, mf.READ_WRITE, 4 << 20) for _ in range(3)]  # here\nuse(spares[0])"
    finding = only(traced(SETUP + body), RULE)
    assert (finding.severity, finding.count) == ("note", 2)


@pytest.mark.parametrize("body", QUIET.values(), ids=list(QUIET))
def test_stays_quiet(traced, body):
    assert traced(SETUP + body).findings(RULE) == []
