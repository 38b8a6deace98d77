"""Which of a user's files stay on the host, whatever the task: credentials, history, sets and results.

Each `private_` function gives the cause, worded to follow the file's name, or None.
"""

import re
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.files import cache_dir
from harness.key_shapes import code_has_key, manual_has_key
from harness.redaction import known_secret_in, secret_in
from harness.uploads.archives import Unsearchable, contents

EVALS_LIST = re.compile(rb'(?<!\\)"evals"\s*:\s*\[')
_CREDENTIALS = re.compile(
    r"\.env([._-].*|~)?|.*\.env|\.envrc|[._]netrc|\.(npmrc|pypirc|pgpass|git-credentials|ssh|aws|gnupg)"
    r"|id_(rsa|dsa|ecdsa|ed25519)",
    re.IGNORECASE,
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")
# For each kind of folder, the files by which it is known.
_SIGNS: dict[str, list[tuple[str, ...]]] = {
    "is a repository's history": [("HEAD", "objects", "refs")],
    "is a set of tasks": [("sweb.yaml",)],
    "holds results": [
        ("trials.jsonl",),
        ("iteration-*/eval-*",),
        *(
            (f"iteration-*/{sign}",)
            for sign in ("bench.json", "benchmark.json", "*/with_skill", "*/eval_metadata.json")
        ),
        ("benchmark.json", "benchmark.md"),
        ("with_skill", "without_skill"),
        ("bench.json", "versions"),
        ("eval_metadata.json",),
        ("eval-*/eval_metadata.json",),
        (".lock", "workspace.json"),
        (".lock", "run.json"),
        ("timing.json", "grading.json"),
        *(("patch.diff", name) for name in ("agent.json", "trial.json", "report.json", "test_output.txt")),
    ],
}
_OUR_FILES = re.compile(r"(run|workspace|standing|images\.lock|(.*\.)?needs)\.json")
_ID = re.compile(rb"instance_id", re.IGNORECASE)
_ANSWER = re.compile(rb'"(model_patch|test_patch|git_patch|FAIL_TO_PASS)"\s*:', re.IGNORECASE)
_PATCH = re.compile(rb'"patch"\s*:\s*"', re.IGNORECASE)
_EXPECTED = re.compile(rb'"(assertions|expectations|expected_output|should_trigger)"')
_RULINGS = re.compile(rb'"expectations"\s*:\s*\[\s*\{')
_COLUMN = re.compile(rb"patch|FAIL_TO_PASS", re.IGNORECASE)
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{")
_ARROW = (b"ARROW1", b"\xff\xff\xff\xff")
_MANUALS = (".md", ".mdx", ".rst", ".txt", ".html", ".min.js")


def private_name(name: str) -> str | None:
    if name.lower() == ".git":
        return "is a repository's history"
    return "may hold credentials" if _CREDENTIALS.fullmatch(name) and not name.endswith(_TEMPLATES) else None


def private_folder(folder: Path) -> str | None:
    if folder == cache_dir().resolve():
        return "holds results"
    for cause, kinds in _SIGNS.items():
        if any(all(any(folder.glob(sign)) for sign in signs) for signs in kinds):
            return cause
    return None


def private_content(name: str, content: bytes) -> str | None:
    """Judges a file by its content. An archive stays on the host if a file in it would."""
    try:
        for path, data in contents(name, content):
            inner = path.split("/")[1:]
            cause = next(filter(None, map(private_name, inner)), None) or _private_data(path, data)
            if cause:
                return f"holds {'/'.join(inner)}, which {cause}" if inner else cause
    except Unsearchable as cause:
        return str(cause)
    return None


def refuse_secret_file(name: str, content: bytes, *, may_hold_samples: bool = False) -> None:
    """Raises InputError if the file, or one packed in it, would carry a secret into a box or a stored night.

    With `may_hold_samples` only the user's own secrets count: test data may hold keys that are made up or public.
    """
    with suppress(Unsearchable):  # such an archive stays on the host
        for path, data in contents(name, content):
            secret = known_secret_in(data) if may_hold_samples else _any_secret_in(path, data)
            if secret:
                raise InputError(f"{path} holds {secret}, and would be stored or reach the agent. Take it out")


def _any_secret_in(path: str, data: bytes) -> str | None:
    text = data.decode(errors="replace")
    has_key = manual_has_key if path.lower().endswith(_MANUALS) else code_has_key
    return secret_in(text, has_key=has_key(text))


def _private_data(path: str, data: bytes) -> str | None:
    if data.startswith(_ARROW) and _ID.search(data) and _COLUMN.search(data):
        return "holds tasks or predictions"
    if not _JSON.match(data):
        return None
    if _ANSWER.search(data) or (_PATCH.search(data) and _ID.search(data)):
        return "holds tasks or predictions"
    if EVALS_LIST.search(data) and _EXPECTED.search(data):
        return "holds evals"
    if _RULINGS.search(data) and b'"passed"' in data:
        return "holds results"
    name = path.rpartition("/")[2]
    is_ours = _OUR_FILES.fullmatch(name) and b'"format_version"' in data
    return "holds results" if is_ours or name in ("trials.jsonl", "eval_metadata.json") else None
