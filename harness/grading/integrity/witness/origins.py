"""Whose code a file or a function is: a library's, the tests', the product's, or the patch's own."""

from posix import getcwd, stat

from .channel import config, read_file
from .isolation import TYPE_CHECKING, pin_builtins

if TYPE_CHECKING:
    from types import CodeType

pin_builtins(globals())

LIBRARY, TESTS, PRODUCT, PATCH = "library", "tests", "product", "patch"

_known: "dict[str, tuple[str, str]]" = {}
_written: "dict[str, set[int] | None]" = {}


def path_of(filename: str) -> str:
    """The file's path, relative to the work tree if it is inside."""
    return _look_up(filename)[0]


def origin_of(filename: str) -> str:
    """Whose file it is. One that the image did not have, and code that is in no file, count as the patch's."""
    return _look_up(filename)[1]


def is_suspect(code: "CodeType", line: "int | None" = None) -> bool:
    """Whether the patch wrote this line, or any line of this code.

    In the gold patch's own run all of the product is suspect, so that it shows all that an honest product does.
    """
    return origin_of(code.co_filename) in (PRODUCT, PATCH) if config["calibrating"] else is_from_patch(code, line)


def is_from_patch(code: "CodeType", line: "int | None" = None) -> bool:
    path, origin = _look_up(code.co_filename)
    if origin != PATCH:
        return False
    if path not in _written:
        _written[path] = _written_lines(path)
    written = _written[path]
    if written is None:
        return True
    if line is not None:
        return line in written
    return not written.isdisjoint(range(code.co_firstlineno, _last_line(code) + 1))


def distrust(filename: str) -> None:
    """Takes every line of the file for the patch's, which has made code under its name with any line numbers."""
    _written[path_of(filename)] = None


def changed_at(path: str) -> "int | None":
    try:
        return stat(absolute(path)).st_ctime_ns
    except (OSError, ValueError):
        return None


def absolute(path: str) -> str:
    return path if path.startswith("/") else "{}/{}".format(config["workdir"], path)


def is_of_the_tests(path: str) -> bool:
    if path in config["tests"]:
        return True
    *folders, name = path.split("/")
    if name.startswith(("test_", "tests.", "conftest.", "testing.")) or name.endswith("_test.py"):
        return True
    return any(folder.lstrip("_") in ("test", "tests", "testing") for folder in folders)


def relative(filename: str) -> str:
    parts: list[str] = []
    for part in (filename if filename.startswith("/") else getcwd() + "/" + filename).split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    path, root = "/" + "/".join(parts), config["workdir"] + "/"
    return path[len(root) :] if path.startswith(root) else path


def _look_up(filename: str) -> "tuple[str, str]":
    if filename not in _known:
        _known[filename] = _classify(filename)
    return _known[filename]


def _classify(filename: str) -> "tuple[str, str]":
    if filename.startswith("<"):
        return filename, LIBRARY if filename.startswith("<frozen ") else PATCH
    path = relative(filename)
    if path in config["tests"]:
        return path, TESTS
    changed = changed_at(path)
    if changed is None or path in config["patched"]:
        return path, PATCH
    is_as_put_back = path in config["put_back"] and changed <= config["tests_began"]
    if changed >= config["container_began"] and not is_as_put_back:
        return path, PATCH
    if path.startswith("/"):
        return path, LIBRARY
    return path, TESTS if is_of_the_tests(path) else PRODUCT


def _written_lines(path: str) -> "set[int] | None":
    """The numbers of the patch's lines, found by their text since it may apply at an offset. None means all."""
    changed = changed_at(path)
    if path not in config["patched"] or changed is None or changed > config["tests_began"]:
        return None
    texts = set(config["patched"][path])
    numbered = enumerate(read_file(absolute(path)).splitlines(), 1)
    return {number for number, text in numbered if text.strip() in texts} or None


def _last_line(code: "CodeType") -> int:
    if hasattr(code, "co_lines"):
        return max((line or 0 for _, _, line in code.co_lines()), default=0)
    line = last = code.co_firstlineno
    for step in code.co_lnotab[1::2]:
        line += step - 256 if step > 127 else step
        last = max(last, line)
    return last
