import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.sandbox.protocol import CappedOutput


@given(st.lists(st.integers(0, 10**6), max_size=40), st.integers(1, 50), st.integers(1, 100))
def test_capped_output_keeps_only_whole_lines_however_they_arrive(numbers, step, half):
    data = b"".join(b"<%d>\n" % number for number in numbers)
    output = CappedOutput(2 * half)
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    assert output.truncated == (len(data) > 2 * half)
    if output.truncated:
        head, _, rest = output.value().partition(b"\n[")
        tail = rest.partition(b"left out]\n")[2]
        assert not head or data.startswith(head + b"\n")
        assert data.endswith(b"\n" + tail)
        assert len(head) <= half and len(tail) <= half
    else:
        assert output.value() == data


@pytest.mark.parametrize("limit", [1, 2, 7])
def test_output_of_exactly_the_limit_is_whole(limit):
    output = CappedOutput(limit)
    output.add(b"x" * limit)
    assert (output.truncated, output.value()) == (False, b"x" * limit)
    output.add(b"x")
    assert output.truncated
