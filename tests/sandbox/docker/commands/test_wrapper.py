from hypothesis import given
from hypothesis import strategies as st

from harness.sandbox.docker.commands.wrapper import Wrapper


@given(st.binary(), st.binary(), st.integers(1, 50), st.integers(0, 35))
def test_the_end_mark_is_found_however_it_arrives_and_only_if_it_is_whole(before, after, step, kept):
    end = Wrapper()
    data = before + f"{end.mark}137".encode()[:kept] + (after if kept == 35 else b"")
    output = b"".join(end.strip(data[start : start + step]) for start in range(0, len(data), step)) + end.rest()
    assert (end.status, output) == ((137, before + after) if kept == 35 else (None, data))
