import pytest

RULE = "dropped-event"
SETUP = """
later = {"is_blocking": False}
import pyopencl.array
rows = np.random.default_rng(0).random((20, 1 << 14), np.float32)
buffer = cl.Buffer(ctx, mf.READ_WRITE | mf.COPY_HOST_PTR, hostbuf=rows[0])
"""

FIRES = {
    "an upload": """
for row in rows:
    cl.enqueue_copy(queue, buffer, row, is_blocking=False)  # here
    twice(queue, row.shape, None, buffer)
""",
    "a download": """
for row in rows:
    twice(queue, row.shape, None, buffer)
    cl.enqueue_copy(queue, row, buffer, is_blocking=False)  # here
""",
    "an event that a function returns": """
def send(row):
    return cl.enqueue_copy(queue, buffer, row, is_blocking=False)  # here
for row in rows:
    send(row)
    twice(queue, row.shape, None, buffer)
""",
    "a variable that the launch takes over": """
for row in rows:
    event = cl.enqueue_copy(queue, buffer, row, is_blocking=False)  # here
    event = twice(queue, row.shape, None, buffer)
""",
    "an event that lives in a wait list": """
for row in rows:
    twice(queue, (1,), None, buffer, wait_for=[cl.enqueue_copy(queue, buffer, row, **later)])  # here
""",
}

QUIET = {
    "kept in a list": """
events = [cl.enqueue_copy(queue, row, buffer, is_blocking=False) for row in rows]
del events
""",
    "rebound after a wait": """
for row in rows:
    event = cl.enqueue_copy(queue, buffer, row, is_blocking=False)
    twice(queue, row.shape, None, buffer)
    event.wait()
""",
    "kept until the next pass": """
for row in rows:
    event = cl.enqueue_copy(queue, row, buffer, is_blocking=False)
""",
    "waited for on the spot": """
for row in rows:
    cl.enqueue_copy(queue, row, buffer, is_blocking=False).wait()
""",
    "a one-off": "cl.enqueue_copy(queue, buffer, rows[1], is_blocking=False)\n",
    "blocking copies, and copies on the device": """
other = cl.Buffer(ctx, mf.READ_WRITE, buffer.size)
for row in rows:
    cl.enqueue_copy(queue, buffer, row)
    cl.enqueue_copy(queue, other, buffer)
""",
    "kept by an array": """
array = cl.array.empty(queue, rows[0].shape, np.float32)
for row in rows:
    array.set(row, async_=True)
""",
}


@pytest.mark.parametrize("body", FIRES.values(), ids=list(FIRES))
def test_fires_once_at_the_line(traced, body):
    (finding,) = traced(SETUP + body + "queue.finish()").findings(RULE)
    assert finding.location.text.endswith("# here")
    assert (finding.severity, finding.count) == ("warning", 20)


def test_a_few_are_a_note(traced):
    (finding,) = traced(SETUP + FIRES["a download"].replace("rows:", "rows[:5]:")).findings(RULE)
    assert (finding.severity, finding.count) == ("note", 5)


@pytest.mark.parametrize("body", QUIET.values(), ids=list(QUIET))
def test_stays_quiet(traced, body):
    assert traced(SETUP + body + "queue.finish()").findings(RULE) == []
