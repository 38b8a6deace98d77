"""Compressed and columnar files. What one unpacks to is measured before any of it is kept."""

import gzip
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, Literal

from harness.errors import InputError
from harness.files import CHUNK_BYTES, reading

MAX_UNPACKED_BYTES = 2**30
MAX_RATIO = 200
"""A file may unpack to `MAX_UNPACKED_BYTES`, or to this many times its size if that is more."""
COMPRESSED_SUFFIXES = (".gz", ".xz")
TableFormat = Literal["Parquet", "Arrow"]

_COMPRESSED: dict[bytes, Callable[[BufferedReader], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ\0": lzma.open}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive; unpack it",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip or xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip or xz",
    b"version https://git-lfs": "only a Git LFS pointer; fetch the file with `git lfs pull`",
}
_ARROW_FILE, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
_BATCH_ROWS = 64
_VALUE_BYTES = 8


@contextmanager
def unpacked(path: Path) -> Iterator[BufferedReader]:
    """The file's content. Its first bytes tell whether it is compressed, since a pipe has no suffix."""
    with reading(path) as stream:
        start = stream.peek(32)
        for mark, cause in _UNREADABLE.items():
            if start.startswith(mark):
                raise InputError(f"{path}: {cause}")
        unpack = next((opener for mark, opener in _COMPRESSED.items() if start.startswith(mark)), None)
        if not unpack:
            yield stream
            return
        try:
            if stream.seekable():
                content = unpack(stream)
                _check_total(path, map(len, iter(lambda: content.read(CHUNK_BYTES), b"")))
                stream.seek(0)
            yield BufferedReader(unpack(stream))
        except (EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{path}: {error}") from error


def table_format(path: Path, stream: BufferedReader) -> TableFormat | None:
    start = stream.peek(8)
    if start.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return "Parquet"
    if start.startswith((_ARROW_FILE, _ARROW_STREAM)) or path.suffix.lower() == ".arrow":
        return "Arrow"
    return None


def table_rows(path: Path, stream: BufferedReader, kind: TableFormat) -> Iterator[dict[str, Any]]:
    import pyarrow

    if not path.is_file():
        raise InputError(f"{path}: {kind} cannot be read from a pipe; name the file")
    read = _parquet_batches if kind == "Parquet" else _arrow_batches
    try:
        _check_total(path, (_size(column) for batch in read(path, stream) for column in batch.columns))
        stream.seek(0)
        for batch in read(path, stream):
            for row in range(0, len(batch), _BATCH_ROWS):
                yield from batch.slice(row, _BATCH_ROWS).to_pylist()
    except MemoryError:
        # pyarrow's own is an ArrowException too, and says nothing against the file.
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a readable {kind} file: {error}") from error


def _parquet_batches(path: Path, stream: BufferedReader) -> Iterator[Any]:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(stream)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    _check_total(path, (chunk.total_uncompressed_size + chunk.num_values * _VALUE_BYTES for chunk in chunks))
    # A text that is stored once for many rows stays so, until it has been measured.
    shared = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    file = pyarrow.parquet.ParquetFile(stream, read_dictionary=sorted(shared), pre_buffer=False)
    for number in range(metadata.num_row_groups):
        yield from file.iter_batches(1024, row_groups=[number], use_threads=False)


def _arrow_batches(path: Path, stream: BufferedReader) -> Iterator[Any]:
    import pyarrow.ipc

    if stream.peek(8).startswith(_ARROW_FILE):
        file = pyarrow.ipc.open_file(stream)
        batches = map(file.get_batch, range(file.num_record_batches))
    else:
        batches = pyarrow.ipc.open_stream(stream)
    for batch in batches:
        # pyarrow trusts a file's offsets, and a damaged one would end the process.
        batch.validate(full=True)
        yield batch


def _size(array: Any) -> int:
    """About the bytes of its values, with each that is stored once counted as often as it is used."""
    import pyarrow
    import pyarrow.compute

    size: int = len(array) * _VALUE_BYTES
    if isinstance(array, pyarrow.StructArray):
        return size + sum(map(_size, array.flatten()))
    if isinstance(array, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
        return size + _size(array.values)
    if isinstance(array, pyarrow.DictionaryArray) and array.dictionary.type in ("string", "large_string", "binary"):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return size + int(pyarrow.compute.sum(lengths, min_count=0).as_py())
    return size + int(array.nbytes)


def _check_total(path: Path, sizes: Iterable[int]) -> None:
    limit = max(MAX_UNPACKED_BYTES, MAX_RATIO * path.stat().st_size)
    total = 0
    for size in sizes:
        total += size
        if total > limit:
            raise InputError(f"{path}: unpacks to more than the limit of {limit:,} bytes for a file of its size")
