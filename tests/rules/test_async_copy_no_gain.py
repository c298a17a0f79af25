import pytest

RULE = "async-copy-no-gain"
COPY = "event_t e = async_work_group_copy(tile, a, 16, 0); // here"
WAIT = "wait_group_events(1, &e);"
WORK = "a[32 + get_global_id(0)] = sin(a[16]);"

# Whether there is a note on PoCL, which gains, on NVIDIA, which does not, and on a device that is not known.
TARGETS = ("cpu", "nvidia", "amd-discrete")
CASES = {
    "waited for at once": (f"{COPY}\n{WAIT}", [True, True, True]),
    "work in between": (f"{COPY}\n{WORK}\n{WAIT}", [False, True, False]),
    "prefetch": (f"prefetch(a, 16); // here\n{WORK}", [False, True, False]),
    "a copy that is wrong": (COPY, [False, False, False]),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=list(CASES))
def test_depends_on_the_wait_and_the_device(traced, body, expected):
    run = traced(f'''
tiled = cl.Program(ctx, """
__kernel void tiled(__global float *a) {{
__local float tile[16];
{body}
a[64 + get_global_id(0)] = tile[0];
}}""").build().tiled
buffer = cl.Buffer(ctx, mf.READ_WRITE | mf.COPY_HOST_PTR, hostbuf=np.zeros(128, np.float32))
tiled(queue, (16,), (16,), buffer).wait()
''')
    for target, fires in zip(TARGETS, expected, strict=True):
        found = [(f.severity, f.location.text.endswith("// here")) for f in run.findings(RULE, target=target)]
        assert found == [("note", True)] * fires
