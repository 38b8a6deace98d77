"""Reads a Dockerfile's instructions, and rewrites them for a builder that has no here-documents or secrets.

No library does this job. dockerfile-parse (2.0.1) takes the lines of a here-document for instructions. dockerfile
(3.4.0) wraps BuildKit's parser, so it reads a file in one way, where the check for the host's network has to read it
as each builder might: see `_steps`. It also drops the flags of an ONBUILD RUN. Neither rewrites a here-document.
"""

import base64
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

_BACKSLASH = r"\\"
"""The usual `escape`: the pattern for what joins a line to the next."""
_GAP = r"(?:[ \t]|\\[ \t]*\n)+"
_RUN = re.compile(rf"[ \t]*(?:ONBUILD{_GAP})?RUN(?:{_GAP}--[^\s\\]+)*{_GAP}", re.IGNORECASE)
_HEREDOC = re.compile(r"(?<!<)<<(-?)([\"']?)([A-Za-z_]\w*)\2")
_OTHER_ESCAPE = re.compile(r"#\s*escape\s*=\s*`", re.IGNORECASE)
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_REMOTE = ("http://", "https://", "git://", "ssh://", "git@")
_OWN_NETWORK = ("--network=default", "--network=none")


def instructions(text: str, escape: str = _BACKSLASH) -> Iterator[str]:
    """Splits a Dockerfile into instructions, each as it is written but with no here-document or comment in it.

    A comment or a blank line between two instructions comes as one does.
    """
    lines = deque(re.split(r"\r*\n", text))
    while lines:
        line = lines.popleft()
        run = _RUN.match(line)
        if run and (command := _without_heredoc(line[run.end() :], lines)):
            yield run[0] + command
            continue
        parts = [line]
        while lines and _is_code(line) and re.search(rf"{escape}[ \t]*$", parts[-1]):
            following = lines.popleft()
            if _is_code(following):
                parts.append(following)
        yield "\n".join(parts)


def parse(instruction: str, escape: str = _BACKSLASH) -> tuple[str, str]:
    """An instruction's keyword, in capitals, and the rest on one line."""
    lines = filter(_is_code, instruction.split("\n"))
    line = "".join(re.sub(rf"{escape}[ \t]*$", "", line) for line in lines)
    keyword, rest, *_ = *line.split(None, 1), "", ""
    return keyword.upper(), rest


def with_prefix(instruction: str, prefix: str, *, add_shell: bool) -> str:
    """A RUN that begins with the shell commands in `prefix`. One in JSON form has no shell, unless it is added."""
    if not (run := _RUN.match(instruction)):
        return instruction
    command = instruction[run.end() :]
    words = _json_words(parse(f"RUN {command}")[1])
    if words is None:
        return run[0] + prefix + command
    if not add_shell:
        return instruction
    return run[0] + json.dumps(["/bin/sh", "-c", f'{prefix}exec "$@"', "sh", *words])


def step_on_host_network(dockerfile: str) -> str | None:
    """An instruction that would use the host's network, whichever network the build has."""
    for keyword, arguments in _steps(dockerfile):
        flags, words = _split(arguments)
        if keyword == "RUN" and any(flag.startswith("--net") and flag not in _OWN_NETWORK for flag in flags):
            return f"{keyword} {arguments}"
        # The engine itself fetches these.
        if keyword == "ADD" and any(map(_may_be_remote, words[:-1])):
            return f"{keyword} {arguments}"
    return None


def parent_images(dockerfile: str) -> Iterator[tuple[str, str | None]]:
    """The name and platform of each image that a stage starts from."""
    variables: dict[str, str] = {}
    stages: set[str] = set()

    def expanded(word: str) -> str:
        return _REFERENCE.sub(lambda found: variables.get(found[1] or found[2]) or found[3] or "", word)

    for keyword, arguments in _steps(dockerfile):
        flags, words = _split(arguments)
        if keyword == "ARG" and not stages:
            for name, _, value in (word.partition("=") for word in words):
                variables[name] = expanded(value)
        elif keyword == "FROM" and words:
            platforms = [flag.removeprefix("--platform=") for flag in flags if flag.startswith("--platform=")]
            image = expanded(words[0])
            if image.lower() not in {"scratch", *stages}:
                yield image, expanded("".join(platforms)) or None
            stages.add(words[2].lower() if len(words) > 2 else "")


def _steps(dockerfile: str) -> Iterator[tuple[str, str]]:
    """Each instruction's keyword and arguments, ONBUILD aside, in every way that a builder may read them."""
    # Builders differ on where a directive counts, and on whether a doubled escape joins lines.
    escapes = [_BACKSLASH, "`"] if _OTHER_ESCAPE.search(dockerfile) else [_BACKSLASH]
    for escape in (*escapes, *(f"(?<!{escape}){escape}" for escape in escapes)):
        for instruction in instructions(dockerfile, escape):
            keyword, arguments = parse(instruction, escape)
            yield parse(arguments) if keyword == "ONBUILD" else (keyword, arguments)


def _split(arguments: str) -> tuple[list[str], list[str]]:
    """The flags and the other words, unquoted."""
    flags = []
    while flag := re.match(r"""\s*(--(?:"[^"]*"|'[^']*'|\\.|\S)*)""", arguments):
        flags.append(_unquoted(flag[1]))
        arguments = arguments[flag.end() :]
    return flags, [_unquoted(word) for word in _json_words(arguments) or arguments.split()]


def _unquoted(word: str) -> str:
    return re.sub(r"""["'\\`]""", "", word)


def _may_be_remote(source: str) -> bool:
    start, variable, _ = source.lower().partition("$")
    return start.startswith(_REMOTE) or (bool(variable) and any(scheme.startswith(start) for scheme in _REMOTE))


def _json_words(arguments: str) -> list[str] | None:
    """The words of arguments that are in JSON form."""
    with suppress(ValueError, RecursionError):
        words = json.loads(arguments)
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            return words
    return None


def _is_code(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def _without_heredoc(command: str, lines: deque[str]) -> str | None:
    """The command in a form that needs no here-document, if it has one. Takes the document out of `lines`."""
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
