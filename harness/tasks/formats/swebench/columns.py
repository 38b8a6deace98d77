"""The columns of a row in SWE-bench or a set like it, each checked and brought to one form."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from harness.documents import matching
from harness.tasks.bug import PlantedBug
from harness.tasks.hosts import MAX_HOSTS, checked_host
from harness.tasks.patch import touched_paths
from harness.tasks.records import checked_id, is_missing
from harness.tasks.rules import RuleName

MAX_LITERAL_CHARACTERS = 2**20
"""Python's parser takes some hundred bytes for each character. A test list does not go through it."""

_QUOTED = r"""[uUrR]?(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
_ITEM = rf"(?:{_QUOTED}|\.\.\.)"
_WITH_COMMAS = re.compile(rf"(?:{_ITEM}\s*+(?:,\s*+|\Z))*+")
_WITH_SPACES = re.compile(rf"(?:{_ITEM}(?:\s++|\Z))*+")


def _literal(value: Any) -> Any:
    """The value that a text spells in JSON or Python. Any other value is itself."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value.strip() or "[]")
    if len(value) > MAX_LITERAL_CHARACTERS:
        raise ValueError(f"not JSON text, and past the limit of {MAX_LITERAL_CHARACTERS:,} for a Python literal")
    return _evaluated(value.strip())


def names_in(value: Any) -> Any:
    """The test names in a list, or in the text that JSON, Python or numpy makes of one."""
    names = value
    if isinstance(value, str):
        try:
            names = json.loads(value.strip() or "[]")
        except (ValueError, RecursionError):
            names = _printed_list(value.strip())
    if not isinstance(names, list | tuple):
        raise ValueError(f"expected a list of test names, found {str(value)[:40]!r}")
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a test name is not text")
    return names


def _printed_list(text: str) -> list[str]:
    """A list as Python or numpy prints it. numpy prints ['a' 'b'], which Python would read as ['ab']."""
    inside = text[1:-1].strip()
    is_bracketed = text[0] + text[-1] in ("[]", "()")
    if not (is_bracketed and (_WITH_COMMAS.fullmatch(inside) or _WITH_SPACES.fullmatch(inside))):
        raise ValueError(f"neither JSON text nor a Python literal of a list of test names: {text[:40]!r}")
    items = re.findall(_ITEM, inside)
    if "..." in items:
        raise ValueError("`...` stands for tests that were left out when the list was printed. Save it as JSON")
    return [item[1:-1] if item[0] in "'\"" and "\\" not in item else _evaluated(item) for item in items]


def _evaluated(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"neither JSON text nor a Python literal: {text[:40]!r}") from error


def checked_path(path: str) -> str:
    """Raises ValueError unless a row may name this file of the repository."""
    if not path or path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{path[:80]!r} is not a path inside the repository")
    if re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", path):
        raise ValueError(f"the file name {path[:80]!r} holds a line break or a control character")
    if re.search("[\ud800-\udfff]", path):
        raise ValueError(f"the file name {path[:80]!r} is not UTF-8")
    return path


def _workdir(path: str) -> str:
    if not re.fullmatch(r"(/[\w.+@-]+)+/?", path, re.ASCII) or {".", ".."} & set(path.split("/")):
        raise ValueError(f"{path[:80]!r} is not an absolute path of letters, digits and _.+@-")
    return path.rstrip("/")


def _encodable(text: str) -> str:
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ValueError(f"holds half a character, {text[error.start]!a}") from error
    return text


def checked_patch(text: str) -> str:
    """Raises ValueError unless a row may hold this patch."""
    for path in touched_paths(_encodable(text)):
        checked_path(path)
    return text


def _bug(bug: PlantedBug) -> PlantedBug:
    checked_patch(bug.patch)
    for name in (*bug.hidden_files, *bug.hidden_go_tests):
        checked_path(name)
    return bug


def _prose(text: str) -> str:
    return text.encode(errors="replace").decode()


def _version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"the number {value} could be {value} or {value}0: write the version in quotes")
    return str(value) if type(value) is int else value


def _commands(value: Any) -> Any:
    lines = [value] if isinstance(value, str) else value
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise ValueError(f"expected a command or a list of commands, found {str(value)[:40]!r}")
    return [_encodable(line).replace("\r\n", "\n").strip() for line in lines if line.strip()]


def _hosts(value: Any) -> Any:
    return re.findall(r"""[^\s,;'"\[\]]+""", value) if isinstance(value, str) else value


Host = Annotated[str, AfterValidator(checked_host)]
Tests = Annotated[tuple[str, ...], BeforeValidator(names_in)]
Patch = Annotated[str, AfterValidator(checked_patch)]
Prose = Annotated[str, AfterValidator(_prose)]
Image = Annotated[str, matching(r"([A-Za-z0-9][\w./:@-]{0,511})?", "an image name")]
Commands = Annotated[tuple[str, ...], BeforeValidator(_commands)]


class Columns(BaseModel):
    """A model whose keys may be in any letter case. A null is an absent value, and unknown keys are ignored."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    @model_validator(mode="before")
    @classmethod
    def _any_letter_case(cls, row: Any) -> Any:
        if not isinstance(row, Mapping):
            return row
        names = {name: field.alias or name for name, field in cls.model_fields.items()}
        columns: dict[str, Any] = {}
        for key, value in row.items():
            name = names.get(str(key).lower())
            if not name or is_missing(value):
                continue
            if name in columns and columns[name] != value:
                raise ValueError(f"{name} is given twice, in different letter case")
            columns.setdefault(name, value)
        return columns


class InstallConfig(Columns):
    """How a SWE-rebench row is installed and tested."""

    test_cmd: Commands = ()
    install: Commands = ()
    eval_commands: Commands = ()
    log_parser: str = ""
    base_image_name: str = ""
    """Only SWE-rebench V2 has it."""


class Row(Columns):
    """One task as its set gives it."""

    instance_id: Annotated[str, AfterValidator(str.strip), AfterValidator(checked_id)]
    repo: str = ""
    version: Annotated[str, BeforeValidator(_version)] = ""
    base_commit: Annotated[str, matching(r"(?!.*\.\.)\w[\w./+-]{0,199}", "a commit hash or a tag")]
    problem_statement: Prose = ""
    difficulty: Annotated[str | None, BeforeValidator(lambda value: value if isinstance(value, str) else None)] = None
    patch: Patch = ""
    test_patch: Patch = ""
    fail_to_pass: Tests = Field(alias="FAIL_TO_PASS")
    pass_to_pass: Tests = Field(alias="PASS_TO_PASS")
    eval_script: Annotated[str, AfterValidator(_encodable)] = ""
    log_parser: Annotated[str, AfterValidator(str.strip)] = ""
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    image: Image = ""
    image_assets: Annotated[Any, BeforeValidator(_literal)] = None

    # SWE-rebench and SWE-bench-Live
    docker_image: Image = ""
    image_name: Image = ""
    install_config: Annotated[InstallConfig | None, BeforeValidator(lambda value: _literal(value) or None)] = None
    test_cmds: Commands = ()
    rebuild_cmds: Commands = ()
    print_cmds: Commands = ()

    # Our own
    test_command: Commands = ()
    setup: Commands = ()
    junit_xml: Annotated[str, AfterValidator(checked_path)] | None = None
    workdir: Annotated[str, AfterValidator(_workdir)] = ""
    needs_network: bool = False
    network_hosts: Annotated[tuple[Host, ...], BeforeValidator(_hosts)] = Field((), max_length=MAX_HOSTS)
    leaderboard_rule: RuleName | None = None
    planted_bug: Annotated[PlantedBug, AfterValidator(_bug)] | None = None
    missing_input: Prose = ""

    @property
    def has_own_command(self) -> bool:
        return bool(self.eval_script or self.test_command)

    @model_validator(mode="after")
    def _one_way_to_test(self) -> Self:
        if self.eval_script and self.test_command:
            raise ValueError("both eval_script and test_command are given: keep one")
        if self.setup and not self.test_command:
            raise ValueError("setup goes with test_command, and would not run without it")
        return self
