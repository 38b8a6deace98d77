"""Reads a Dockerfile's instructions, and rewrites them for a builder that has no here-documents or secrets."""

import base64
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

BACKSLASH = r"\\"
"""The usual `escape`: the pattern for what joins a line to the next."""
_GAP = r"(?:[ \t]|\\[ \t]*\n)+"
_RUN = re.compile(rf"[ \t]*(?:ONBUILD{_GAP})?RUN(?:{_GAP}--[^\s\\]+)*{_GAP}", re.IGNORECASE)
_HEREDOC = re.compile(r"(?<!<)<<(-?)([\"']?)([A-Za-z_]\w*)\2")


def instructions(text: str, escape: str = BACKSLASH) -> Iterator[str]:
    """Each as it is written, but with no here-document or comment in it. Other comments come as instructions do."""
    lines = deque(re.split(r"\r*\n", text))
    while lines:
        line = lines.popleft()
        if (run := _RUN.match(line)) and (command := _without_heredoc(line[run.end() :], lines)):
            yield run[0] + command
            continue
        parts = [line]
        while lines and _is_code(line) and re.search(rf"{escape}[ \t]*$", parts[-1]):
            if _is_code(following := lines.popleft()):
                parts.append(following)
        yield "\n".join(parts)


def parsed(instruction: str, escape: str = BACKSLASH) -> tuple[str, str]:
    """Its keyword, in capitals, and the rest on one line."""
    lines = filter(_is_code, instruction.split("\n"))
    line = "".join(re.sub(rf"{escape}[ \t]*$", "", line) for line in lines)
    keyword, rest, *_ = *line.split(None, 1), "", ""
    return keyword.upper(), rest


def listed(arguments: str) -> list[str] | None:
    """The words of arguments that are in JSON form."""
    with suppress(ValueError, RecursionError):
        words = json.loads(arguments)
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            return words
    return None


def with_prefix(instruction: str, prefix: str, *, add_shell: bool) -> str:
    """A RUN that begins with the shell commands in `prefix`. One in JSON form has no shell, unless it is added."""
    if not (run := _RUN.match(instruction)):
        return instruction
    command = instruction[run.end() :]
    words = listed(parsed(f"RUN {command}")[1])
    if words is None:
        return run[0] + prefix + command
    if not add_shell:
        return instruction
    return run[0] + json.dumps(["/bin/sh", "-c", f'{prefix}exec "$@"', "sh", *words])


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def _without_heredoc(command: str, lines: deque[str]) -> str | None:
    """Takes the document's lines from `lines`."""
    if not (start := _HEREDOC.search(command)):
        return None
    stripped = [line.lstrip("\t") if start[1] else line for line in lines]
    if start[3] not in stripped:
        return None
    body = stripped[: stripped.index(start[3])]
    for _ in range(len(body) + 1):
        lines.popleft()
    script = "\n".join(body if command.strip() == start[0] else [command, *body, start[3]]) + "\n"
    encoded = base64.encodebytes(script.encode()).decode().replace("\n", "\\\n")
    if script.startswith("#!"):
        return f"echo {encoded} | base64 -d > /dev/shm/step && {body[0][2:]} /dev/shm/step"
    return f'step=$(echo {encoded} | base64 -d) && eval "$step"'
