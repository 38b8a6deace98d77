"""The records in a JSON Lines, JSON, Parquet or Arrow file, each with the place where it stands."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

from harness.documents import json_object, parse_problem
from harness.errors import InputError
from harness.files import ID_PATTERN, decoded, read_line, read_rest
from harness.tasks.packed import COMPRESSED_SUFFIXES, table_format, table_rows, unpacked

# A line, or a whole JSON document. Lines are read one at a time, so a JSON Lines file may be any size.
MAX_RECORD_BYTES = 2**30
SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet")
_SPACE = re.compile(r"[ \t\r\n]*")


@dataclass(frozen=True)
class Record:
    """One row or JSON object of a file."""

    where: str
    """`file:line`, to begin a message with."""
    fields: dict[str, Any]

    @property
    def instance_id(self) -> str:
        value = next((value for key, value in self.fields.items() if str(key).lower() == "instance_id"), None)
        if not isinstance(value, str):
            raise InputError(f"{self.where}: instance_id is {'missing' if value is None else 'not text'}")
        try:
            return checked_id(value.strip())
        except ValueError as error:
            raise InputError(f"{self.where}: instance_id: {error}") from error


def read_records(path: Path, lists_as: str | None = None) -> Iterator[Record]:
    """The file's records, one at a time. The members of an object keyed by id get it as their `instance_id`.

    With `lists_as`, such a member may be a list, which becomes the record's field of that name.
    """
    with unpacked(path) as stream:
        if kind := table_format(path, stream):
            for number, row in enumerate(table_rows(path, stream, kind), 1):
                yield Record(f"{path}: row {number}", row)
        else:
            yield from _json(path, stream, lists_as)


def records_in(text: str, path: Path) -> Iterator[Record]:
    """The records of JSON or JSON Lines that has been read already."""
    return _JsonReader(path, text, 1).records()


def is_missing(value: Any) -> bool:
    """Whether it is null, or the NaN that pandas writes for null."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def checked_id(text: str) -> str:
    if not re.fullmatch(ID_PATTERN, text):
        raise ValueError(
            f"{text[:80]!r} cannot be a folder name: use up to 200 letters, digits and _.+@=-, "
            "and start with a letter, a digit or _"
        )
    return text


def plain_name(path: Path) -> Path:
    """The file's name without `.gz` or `.xz`."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED_SUFFIXES else path.name)


def _json(path: Path, stream: BufferedReader, lists_as: str | None) -> Iterator[Record]:
    # Tools save JSON Lines as .json and the reverse, so the content decides.
    lines = _lines(path, stream)
    number, first = next(lines, (0, ""))
    if _continues(first):
        rest = read_rest(stream, MAX_RECORD_BYTES, f"{path}:{number}: a JSON document")
        yield from _JsonReader(path, first + decoded(rest, path, number + 1), number, lists_as).records()
        return
    yield from _JsonReader(path, first.rstrip("\r\n"), number, lists_as).records()
    for number, line in lines:
        yield from _JsonReader(path, line.rstrip("\r\n"), number, lists_as).records()


def _lines(path: Path, stream: BufferedReader) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    number = 1
    while stream.peek(1):
        line = decoded(read_line(stream, MAX_RECORD_BYTES, f"{path}:{number}"), path, number)
        if line.strip():
            yield number, line
        else:
            ahead = stream.peek(1)
            number += stream.read(len(ahead) - len(ahead.lstrip())).count(b"\n")
        number += 1


def _continues(first_line: str) -> bool:
    """Whether it opens a document of many lines. A line with a fault of its own does not."""
    if first_line.lstrip().startswith("["):
        return True
    try:
        json.loads(first_line)
    except json.JSONDecodeError as error:
        is_open = error.msg.startswith("Expecting") and error.pos == len(first_line)
        return is_open or error.msg == "Extra data"
    except (ValueError, RecursionError):
        pass
    return False


class _JsonReader:
    """JSON text and a position in it.

    json's `raw_decode` reads every value. Only the top level's brackets and commas are walked here, since neither json
    nor a streaming parser says on which line a value stands, and json would hold a whole list before its first record.
    """

    decoder = json.JSONDecoder(object_pairs_hook=json_object)

    def __init__(self, path: Path, text: str, line: int, lists_as: str | None = None) -> None:
        self.path, self.text, self.line, self.at, self.lists_as = path, text, line, 0, lists_as

    def records(self) -> Iterator[Record]:
        self._move(0)
        while self.at < len(self.text):
            if self._take("["):
                yield from (self._list_item() for _ in self._members("]"))
            elif self._take("{"):
                yield from self._object()
            else:
                raise InputError(f"{self._where()}: expected a JSON object, found {self._next()}")

    def _object(self) -> Iterator[Record]:
        start, members = self._where(), []
        for _ in self._members("}"):
            where, key = self._where(), self._value()
            if not isinstance(key, str) or not self._take(":"):
                raise InputError(f'{where}: not valid JSON: expected "key": value')
            members.append((where, key, self._value()))
        if not any(key.lower() in ("instance_id", "model_patch", "base_commit") for _, key, _ in members):
            yield from (self._keyed(*member) for member in members)
            return
        try:
            yield Record(start, json_object([(key, value) for _, key, value in members]))
        except ValueError as error:
            raise InputError(f"{start}: {error}") from error

    def _keyed(self, where: str, key: str, value: Any) -> Record:
        if self.lists_as and isinstance(value, list):
            value = {self.lists_as: value}
        if not isinstance(value, dict):
            raise InputError(f"{where}: no instance_id, and {key!r} is not an id with a JSON object as its value")
        if value.setdefault("instance_id", key) != key:
            raise InputError(f"{where}: the key {key!r} differs from its instance_id {value['instance_id']!r}")
        return Record(where, value)

    def _list_item(self) -> Record:
        where, value = self._where(), self._value()
        if not isinstance(value, dict):
            found = "a list" if isinstance(value, list) else json.dumps(value)[:40]
            raise InputError(f"{where}: expected a JSON object, found {found}")
        return Record(where, value)

    def _members(self, close: str) -> Iterator[None]:
        """Yields when it stands at each member of a list or an object, for the caller to read it."""
        opened = self.line
        if self._take(close):
            return
        yield
        while self._take(","):
            yield
        if not self._take(close):
            raise InputError(
                f"{self._where()}: not valid JSON: expected ',' or '{close}' in the value opened on line {opened}, "
                f"found {self._next()}"
            )

    def _value(self) -> Any:
        try:
            value, end = self.decoder.raw_decode(self.text, self.at)
        except json.JSONDecodeError as error:
            self._move(error.pos)
            raise InputError(f"{self._where()}: not valid JSON: {error.msg} (column {error.colno})") from error
        except RecursionError as error:
            raise InputError(f"{self._where()}: JSON nested too deeply") from error
        except ValueError as error:
            raise InputError(f"{self._where()}: {parse_problem(error)}") from error
        self._move(end)
        return value

    def _take(self, mark: str) -> bool:
        found = self.text.startswith(mark, self.at)
        if found:
            self._move(self.at + 1)
        return found

    def _move(self, to: int) -> None:
        space = _SPACE.match(self.text, to)
        end = space.end() if space else to
        self.line += self.text.count("\n", self.at, end)
        self.at = end

    def _where(self) -> str:
        return f"{self.path}:{self.line}"

    def _next(self) -> str:
        return repr(self.text[self.at : self.at + 30]) if self.at < len(self.text) else "the end of the text"
