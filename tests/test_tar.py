from harness.tar import File, pack, unpack


def test_an_archive_keeps_contents_modes_and_links():
    files = {"a/b": File(b"\0\r\n", 0o755), "link": File(b"../x", 0o777, symlink=True), "n" * 200: File(b"")}
    assert unpack(pack(files)) == files
