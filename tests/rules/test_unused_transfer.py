import pytest
from waste import SETUP, only, related

RULE = "unused-transfer"
LOOP = """
for step in range(8):
    a = cl.Buffer(ctx, COPY, hostbuf=rng.random(N, np.float32))  # here
    {}  # then
"""

OVERWRITTEN = {
    "by an upload": "cl.enqueue_copy(queue, a, data + step); use(a)",
    "by a fill": "cl.enqueue_fill_buffer(queue, a, np.float32(0), 0, a.size); use(a)",
    "by a copy": "cl.enqueue_copy(queue, a, b); use(a)",
    "in halves": "[cl.enqueue_copy(queue, a, data[: N // 2], dst_offset=at) for at in (0, 2 * N)]; use(a)",
}

QUIET = {
    "a kernel reads it": "use(a)",
    "a kernel may write only part": "add(queue, (16,), None, b, b, a)",
    "it is read back": "cl.enqueue_copy(queue, host, a)",
    "it is copied": "cl.enqueue_copy(queue, b, a)",
    "it is mapped": "cl.enqueue_map_buffer(queue, a, cl.map_flags.READ, 0, (4,), np.float32)",
    "part is overwritten": "cl.enqueue_copy(queue, a, data[1:]); use(a)",
    "a sub-buffer outlives it": "part = a[:4096]; del a; use(part)",
    "the handle went to native code": "a.int_ptr",
}


@pytest.mark.parametrize("then", OVERWRITTEN.values(), ids=list(OVERWRITTEN))
def test_fires_when_overwritten(traced, then):
    finding = only(traced(SETUP + LOOP.format(then)), RULE)
    assert (finding.severity, finding.count) == ("warning", 8)
    assert related(finding) == {"overwritten here": "then"}


def test_fires_when_freed_or_left_to_the_end(traced):
    finding = only(traced(SETUP + LOOP.format("use(b)")), RULE)
    assert (finding.count, finding.related) == (8, ())


def test_unused_repeats_are_one_cause(traced):
    program = traced(SETUP + "for _ in range(20):\n    cl.enqueue_copy(queue, a, data)  # here\n    use(b)")
    assert only(program, RULE).count == 20
    assert program.findings("redundant-upload") == []


@pytest.mark.parametrize("then", QUIET.values(), ids=list(QUIET))
def test_stays_quiet(traced, then):
    assert traced(SETUP + LOOP.format(then)).findings(RULE) == []


def test_the_upload_for_a_pass_that_never_comes_is_no_habit(traced):
    body = "for step in range(8):\n    use(a)\n    cl.enqueue_copy(queue, a, data + step)"
    assert traced(SETUP + body).findings(RULE) == []


def test_a_program_that_is_cut_short_may_have_meant_to_use_it(traced):
    assert traced(SETUP + "cl.enqueue_copy(queue, a, data)\nimport os; os._exit(0)").findings(RULE) == []
