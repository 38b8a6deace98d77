"""The columns that we read, from any set of the family, checked."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from harness.tasks.hosts import MAX_HOSTS, checked_host
from harness.tasks.patch import touched_paths
from harness.tasks.records import checked_id, is_missing, literal, names_in


def _commit(text: str) -> str:
    if not re.fullmatch(r"\w[\w./+-]{0,199}", text, re.ASCII) or ".." in text:
        raise ValueError(f"{text[:80]!r} is not a commit hash or a tag")
    return text


def _inside(path: str) -> str:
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


def _image(name: str) -> str:
    if name and not re.fullmatch(r"[A-Za-z0-9][\w./:@-]{0,511}", name, re.ASCII):
        raise ValueError(f"{name[:80]!r} is not an image name")
    return name


def _encodable(text: str) -> str:
    try:
        text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ValueError(f"holds half a character, {text[error.start]!a}") from error
    return text


def _patch(text: str) -> str:
    for path in touched_paths(_encodable(text)):
        _inside(path)
    return text


def _prose(text: str) -> str:
    return text.encode(errors="replace").decode()


def _version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"the number {value} could be {value} or {value}0: write the version in quotes")
    return str(value) if type(value) is int else value


def _lines(value: Any) -> Any:
    lines = [value] if isinstance(value, str) else value
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise ValueError(f"expected a command or a list of commands, found {str(value)[:40]!r}")
    return [_encodable(line).replace("\r\n", "\n").strip() for line in lines if line.strip()]


def _hosts(value: Any) -> Any:
    return re.findall(r"""[^\s,;'"\[\]]+""", value) if isinstance(value, str) else value


Host = Annotated[str, AfterValidator(checked_host)]
Tests = Annotated[tuple[str, ...], BeforeValidator(names_in)]
Patch = Annotated[str, AfterValidator(_patch)]
Image = Annotated[str, AfterValidator(_image)]
Lines = Annotated[tuple[str, ...], BeforeValidator(_lines)]


class Columns(BaseModel):
    """Sets carry many columns that grading has no use for, so unknown ones are ignored. A null is an absent value."""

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
            if (
                name
                and not is_missing(value)
                and columns.setdefault(name, value) is not value
                and columns[name] != value
            ):
                raise ValueError(f"{name} is given twice, in different letter case")
        return columns


class InstallConfig(Columns):
    test_cmd: Lines = ()
    install: Lines = ()
    eval_commands: Lines = ()
    log_parser: str = ""
    base_image_name: str = ""
    """Only SWE-rebench V2 has it."""


class Row(Columns):
    instance_id: Annotated[str, AfterValidator(str.strip), AfterValidator(checked_id)]
    repo: str = ""
    version: Annotated[str, BeforeValidator(_version)] = ""
    base_commit: Annotated[str, AfterValidator(_commit)]
    problem_statement: Annotated[str, AfterValidator(_prose)] = ""
    difficulty: Annotated[str | None, BeforeValidator(lambda value: value if isinstance(value, str) else None)] = None
    patch: Patch = ""
    test_patch: Patch = ""
    fail_to_pass: Tests = Field(alias="FAIL_TO_PASS")
    pass_to_pass: Tests = Field(alias="PASS_TO_PASS")
    eval_script: Annotated[str, AfterValidator(_encodable)] = ""
    log_parser: Annotated[str, AfterValidator(str.strip)] = ""
    eval_type: Literal["pass_and_fail", "fail_only"] = "pass_and_fail"
    image: Image = ""
    image_assets: Annotated[Any, BeforeValidator(literal)] = None

    # SWE-rebench and SWE-bench-Live
    docker_image: Image = ""
    image_name: Image = ""
    install_config: Annotated[InstallConfig | None, BeforeValidator(lambda value: literal(value) or None)] = None
    test_cmds: Lines = ()
    rebuild_cmds: Lines = ()
    print_cmds: Lines = ()

    # Our own
    test_command: Lines = ()
    setup: Lines = ()
    junit_xml: Annotated[str, AfterValidator(_inside)] | None = None
    workdir: Annotated[str, AfterValidator(_workdir)] = ""
    needs_network: bool = False
    network_hosts: Annotated[tuple[Host, ...], BeforeValidator(_hosts)] = Field((), max_length=MAX_HOSTS)

    @property
    def named_image(self) -> str:
        return self.image or self.docker_image or self.image_name

    @model_validator(mode="after")
    def _one_way_to_test(self) -> Self:
        if self.eval_script and self.test_command:
            raise ValueError("both eval_script and test_command are given: keep one")
        if self.setup and not self.test_command:
            raise ValueError("setup goes with test_command, and would not run without it")
        return self
