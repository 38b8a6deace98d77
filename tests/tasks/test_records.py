"""An ordinary file is read, and one past a limit is refused for its true cause."""

import gzip
import json
import lzma
import os
import resource
import subprocess
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.errors import InputError
from harness.files import read_text
from harness.tasks import packed, records
from harness.tasks.formats.swebench import task_from_row
from harness.tasks.predictions import load_predictions
from harness.tasks.records import read_records
from harness.tasks.sets import load_set
from tests.support import HARNESS
from tests.tasks.made_up import jsonl, row


def test_nan_is_how_pandas_writes_null(tmp_path):
    gaps = dict.fromkeys(("test_patch", "version", "environment"), float("nan"))
    tasks = load_set(jsonl(tmp_path / "s.jsonl", row("a", **gaps)))
    assert tasks.tasks == (task_from_row(row("a"), tmp_path),)
    (found,) = load_predictions([jsonl(tmp_path / "p.jsonl", {"instance_id": "a", "model_patch": float("nan")})], tasks)
    assert found.predictions["a"].patch == b""


def save_to_disk(folder, *shards):
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"data-0000{number}-of-0000{len(shards)}.arrow" for number in range(len(shards))]
    for name, rows in zip(names, shards, strict=True):
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table)
    (folder / "cache-0123.arrow").write_bytes((folder / names[0]).read_bytes())
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))


def test_a_set_saved_to_disk(tmp_path):
    save_to_disk(tmp_path / "all/test", [row("a"), row("b")], [row("c")])
    save_to_disk(tmp_path / "all/dev", [row("d")])
    (tmp_path / "all/dataset_dict.json").write_text('{"splits": ["dev", "test"]}')
    plain = load_set(jsonl(tmp_path / "set.jsonl", row("a"), row("b"), row("c")))
    assert load_set(f"{tmp_path}/all").tasks == load_set(f"{tmp_path}/all/test").tasks == plain.tasks
    assert list(load_set(f"{tmp_path}/all:dev").by_id) == ["d"]
    with pytest.raises(InputError, match="no split 'train'; it has dev, test"):
        load_set(f"{tmp_path}/all:train")
    shard = tmp_path / "all/dev/data-00000-of-00001.arrow"
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a readable Arrow file"):
        load_set(f"{tmp_path}/all:dev")


@pytest.mark.parametrize("options", [{}, {"row_group_size": 700}, {"dictionary_pagesize_limit": 512}])
def test_nested_parquet_comes_back_as_it_was_written(options, tmp_path):
    rows = [
        {"id": f"t{n}", "tests": [f"t{n}-{k}" for k in range(n % 5)], "config": {"cmd": ["x", None], "python": None}}
        for n in range(2500)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "s.parquet", **options)
    assert [record.fields for record in read_records(tmp_path / "s.parquet")] == rows


@pytest.mark.parametrize("shape", ["text", "list", "struct"])
def test_a_value_stored_once_counts_for_every_row_that_has_it(shape, tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 1000), ["x" * 2**23])
    if shape == "list":
        column = pa.ListArray.from_arrays([0, 1000], column)
    if shape == "struct":
        column = pa.StructArray.from_arrays([column], ["inner"])
    pq.write_table(pa.table({"patch": column}), tmp_path / "s.parquet", store_schema=False, compression="zstd")
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        next(read_records(tmp_path / "s.parquet"))


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_compressed_file_is_measured_before_its_first_row(compress, tmp_path, monkeypatch):
    (tmp_path / "no-suffix").write_bytes(compress(b'{"instance_id": "a"}\n' + b"\n" * 2**22 + b"7\n"))
    with pytest.raises(InputError, match=f":{2**22 + 2}: expected a JSON object"):
        list(read_records(tmp_path / "no-suffix"))
    monkeypatch.setattr(packed, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        next(read_records(tmp_path / "no-suffix"))


def pipe(path, content):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(content,), daemon=True).start()
    return path


def file(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("make", [file, pipe])
def test_limits_hold_whether_or_not_the_size_is_known(make, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 100)
    line = b'{"instance_id": "a"}\n'
    assert len(list(read_records(make(tmp_path / "lines", line * 50)))) == 50
    assert read_text(make(tmp_path / "text", b"x" * 100), 100) == "x" * 100
    with pytest.raises(InputError, match="larger than the limit of 100 bytes"):
        read_text(make(tmp_path / "more", b"x" * 101), 100)
    for name, content, cause in [
        ("line", line + b" " * 101, ":2: a line: larger than the limit"),
        ("document", b"[\n" + line * 50, ":1: a JSON document: larger than the limit"),
        ("fault", b'{"instance_id": a}\n' + line * 50, ":1: not valid JSON"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(read_records(make(tmp_path / name, content)))


def test_an_endless_device_is_refused():
    with pytest.raises(InputError, match="a device"):
        read_text(Path("/dev/zero"))
    assert read_text(Path(os.devnull)) == ""


def test_a_small_document_needs_little_address_space(tmp_path):
    prediction = {"instance_id": "a", "model_patch": None}
    (tmp_path / "p.json").write_text(json.dumps([prediction], indent=2))
    command = ["eval", "--set", jsonl(tmp_path / "s.jsonl", row("a")), "--predictions", "p.json", "--out", "run"]
    done = subprocess.run(
        [*HARNESS, *command],
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
