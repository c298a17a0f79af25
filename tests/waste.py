"""What the tests of the waste rules share."""

SETUP = """
import pyopencl.array as cla
import pyopencl.tools
rng = np.random.default_rng(0)
N = 1 << 16
data, host = rng.random(N, np.float32), np.empty(N, np.float32)
COPY = mf.READ_WRITE | mf.COPY_HOST_PTR
FORMAT = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
create_image = getattr(cl, "create_image", cl.Image)


def new(size=4 * N):
    return cl.Buffer(ctx, mf.READ_WRITE, size)


def use(buffer):
    add(queue, (16,), None, buffer, buffer, out)


def change(buffer):
    twice(queue, (16,), None, buffer)


a, b, out = cl.Buffer(ctx, mf.READ_WRITE, 4 * N), new(), new()
"""


def only(program, rule):
    """The one finding of a rule, which must be at the line that ends in `# here`."""
    (finding,) = program.findings(rule)
    assert finding.location.text.endswith("# here")
    return finding


def related(finding):
    """The roles of its other ends, each with the comment on that line."""
    return {end.role: end.location.text.partition("# ")[2] for end in finding.related}
