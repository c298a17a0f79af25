import pytest
from waste import SETUP, only, related

RULE = "round-trip"
LOOP = """
cl.enqueue_copy(queue, a, data)
for step in range(20):
    change(a)
    {}  # down
    {}  # here
    use(a), use(b)
"""
DOWN = "cl.enqueue_copy(queue, host, a)"

FIRES = {
    "into the same buffer": (DOWN, "cl.enqueue_copy(queue, a, host)", "Drop the upload"),
    "as a checkpoint": (DOWN, "change(a); cl.enqueue_copy(queue, a, host)", "second buffer"),
    "through host copies": (DOWN, "cl.enqueue_copy(queue, b, host.astype('f8').astype('f4'))", "next kernel"),
    "into a new buffer": (DOWN, "b = cl.Buffer(ctx, COPY, hostbuf=host.copy())", "next kernel"),
    "into an image": (
        DOWN,
        "cl.enqueue_copy(queue, b, create_image(ctx, COPY, FORMAT, (256, 256), hostbuf=host), "
        "offset=0, origin=(0, 0), region=(256, 256))",
        "an image",
    ),
    "after a download that does not block": (
        "event = cl.enqueue_copy(queue, host, a, is_blocking=False)",
        "event.wait(); cl.enqueue_copy(queue, b, host)",
        "next kernel",
    ),
    "after a map": (
        "host = cl.enqueue_map_buffer(queue, a, cl.map_flags.READ, 0, N, np.float32)[0].copy()",
        "cl.enqueue_copy(queue, b, host)",
        "next kernel",
    ),
    "through pyopencl.array": (
        "host = cla.Array(queue, N, np.float32, data=a).get()",
        "b = cla.to_device(queue, host).data",
        "device array",
    ),
}

QUIET = {
    "new data on each pass": LOOP.format(DOWN, "cl.enqueue_copy(queue, a, rng.random(N, np.float32))"),
    "one element changed": LOOP.format(DOWN, "host[12345] += 1; cl.enqueue_copy(queue, a, host)"),
    "a few bytes": "host = host[:1]" + LOOP.format(DOWN, "cl.enqueue_copy(queue, a, host)"),
    "constants that equal an older result": """
for step in range(1, 40):
    cl.enqueue_copy(queue, a, np.full(N, step, np.float32))
    twice(queue, (N,), None, a)
    cl.enqueue_copy(queue, host, a)
""",
    "a staging buffer that is sent as it was mapped": """
staging = cl.Buffer(ctx, COPY | mf.ALLOC_HOST_PTR, hostbuf=data)
pinned, _ = cl.enqueue_map_buffer(queue, staging, cl.map_flags.READ | cl.map_flags.WRITE, 0, N, np.float32)
cl.enqueue_copy(queue, a, pinned)
use(a)
""",
    "counters that are reset and stay at zero": """
zeros = np.zeros(N, np.float32)
for _ in range(20):
    cl.enqueue_copy(queue, a, zeros)
    change(a)
    cl.enqueue_copy(queue, host, a)
""",
}


@pytest.mark.parametrize(("down", "up", "advice"), FIRES.values(), ids=list(FIRES))
def test_fires_once_at_the_upload(traced, down, up, advice):
    finding = only(traced(SETUP + LOOP.format(down, up)), RULE)
    assert (finding.severity, finding.count) == ("warning", 20)
    assert related(finding)["downloaded here"] == "down"
    assert advice in finding.fix


@pytest.mark.parametrize("body", QUIET.values(), ids=list(QUIET))
def test_stays_quiet(traced, body):
    assert traced(SETUP + body).findings(RULE) == []


def test_chunks_that_go_back_in_a_later_sweep_count(traced):
    body = """
chunks = rng.random((10, N), np.float32)
for sweep in range(2):
    for chunk in chunks:
        cl.enqueue_copy(queue, a, chunk)  # here
        change(a)
        cl.enqueue_copy(queue, chunk, a)
"""
    assert only(traced(SETUP + body), RULE).count == 10


def test_the_first_of_two_results_goes_back_between_other_uploads(traced):
    body = """
host = data + 1
for _ in range(20):
    a, b = (cl.Buffer(ctx, COPY, hostbuf=array) for array in (data, host))  # here
    add(queue, (N,), None, a, b, out)
    for array, buffer in ((host, out), (np.empty_like(host), a)):
        cl.enqueue_copy(queue, array, buffer)
"""
    assert only(traced(SETUP + body), RULE).count >= 19


def test_one_line_that_resends_one_array_and_returns_another_has_both_findings(traced):
    program = traced(
        SETUP
        + """
host = data + 1
for _ in range(40):
    a, b = (cl.Buffer(ctx, COPY, hostbuf=array) for array in (data, host))  # here
    add(queue, (N,), None, a, b, out)
    cl.enqueue_copy(queue, host, out)
"""
    )
    found = {(f.rule, f.count) for f in program.findings(target="nvidia") if f.severity == "warning"}
    assert found == {(RULE, 39), ("redundant-upload", 39)}


def test_a_trip_between_contexts_needs_one_context(traced):
    body = """
second = cl.Context(ctx.devices)
other = cl.CommandQueue(second)
cl.enqueue_copy(queue, a, data)
change(a)
cl.enqueue_copy(queue, host, a)
cla.to_device(other, host).get()  # here
"""
    finding = only(traced(SETUP + body), RULE)
    assert finding.severity == "note"
    assert finding.fix.startswith("Use one context")
