"""What is written can be read, up to wherever the file is cut."""

from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clshim._trace.framing import HEADER, WINDOW, frame
from clshim._trace.reader import Reader
from clshim._trace.records import BlindSpot, Return
from clshim._trace.writer import Writer

lengths = st.sampled_from([0, 1, 249, 250, 251, 252, 30_000, WINDOW - 30, WINDOW - 10, WINDOW, 3 * WINDOW])
some_records = st.lists(
    st.one_of(lengths.map(lambda n: BlindSpot("x" * n)), st.builds(Return, st.integers(0, 999), st.just(0))),
    max_size=12,
)


@settings(max_examples=60)
@given(some_records, st.booleans())
def test_a_reader_keeps_up_with_a_writer(tmp_path_factory, records, close):
    path = tmp_path_factory.mktemp("trace") / "t"
    writer = Writer(path, 1 << 30)
    with path.open("rb", buffering=0) as file:
        reader = Reader(file, "t")
        for record in records:
            writer.append(record)
            assert list(reader) == [record]
            assert (reader.padded, reader.damaged) == (True, False)
    if close:
        writer.close()
    reader = Reader(BytesIO(path.read_bytes()), "t")
    assert list(reader) == records
    assert (reader.padded, reader.damaged) == (not close, False)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_writer_goes_on_after_a_signal_between_two_windows(tmp_path, monkeypatch, error):
    def interrupt(*args, **kwargs):
        raise error

    writer, long = Writer(tmp_path / "t", 1 << 30), BlindSpot("x" * (WINDOW - 100))
    writer.append(long)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr("clshim._trace.writer.mmap", interrupt)
        writer.append(long)
    writer.append(Return(1, 0))
    writer.close()
    assert list(Reader(BytesIO((tmp_path / "t").read_bytes()), "t")) == [long, Return(1, 0)]


@given(some_records, st.data())
def test_a_cut_file_gives_all_that_is_whole(records, data):
    frames = list(map(frame, records))
    cut = data.draw(st.integers(0, sum(map(len, frames))))
    whole = [record for n, record in enumerate(records, 1) if sum(map(len, frames[:n])) <= cut]
    reader = Reader(BytesIO(HEADER + b"".join(frames)[:cut]), "t")
    assert list(reader) == whole
    assert reader.damaged == (cut != sum(map(len, frames[: len(whole)])))
