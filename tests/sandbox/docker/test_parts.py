import time

from hypothesis import given
from hypothesis import strategies as st

from harness.sandbox.docker import engine
from harness.sandbox.docker.wrapper import EndMark
from harness.sandbox.protocol import CappedOutput
from harness.sandbox.settings import Limits
from harness.tar import File, pack, unpack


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


@given(st.binary(), st.binary(), st.integers(1, 50), st.integers(0, 35))
def test_the_end_mark_is_found_however_it_arrives_and_only_if_it_is_whole(before, after, step, kept):
    mark = "0123456789abcdef" * 2
    data = before + f"{mark}137".encode()[:kept] + (after if kept == 35 else b"")
    end = EndMark(mark)
    output = b"".join(end.strip(data[start : start + step]) for start in range(0, len(data), step)) + end.rest()
    assert (end.status, output) == ((137, before + after) if kept == 35 else (None, data))


def test_limits_that_were_stored_with_no_disk_still_load():
    assert Limits.model_validate({"cpus": 2.0, "memory_mb": 512}).disk_mb == 20 * 1024


def test_an_archive_keeps_contents_modes_and_links():
    files = {"a/b": File(b"\0\r\n", 0o755), "link": File(b"../x", 0o777, symlink=True), "n" * 200: File(b"")}
    assert unpack(pack(files)) == files


def test_an_orphan_is_told_from_a_neighbour():
    mine = engine.labels("connection", 60)
    reused_pid = mine | {"swe-harness.started": "-50"}
    elsewhere = reused_pid | {"swe-harness.host": "another"}
    assert not engine.is_orphan(mine)
    assert engine.is_orphan(reused_pid)
    assert not engine.is_orphan(elsewhere)
    assert engine.is_orphan(elsewhere | {"swe-harness.expires": str(int(time.time()) - 3600)})
    assert not engine.is_orphan({"swe-harness": "1"})
