import pytest
import yaml

from harness.documents import Loader, read_fields
from harness.errors import InputError
from harness.tasks.recipe import load_environment


def levels(line, count=30):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {line.replace('@', f'*a{n}')}\n" for n in range(count))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.yaml", levels("[@, @, @]"), "aliases repeat more than the limit"),
        ("c.yaml", levels("{<<: [@, @, @]}"), "aliases repeat more than the limit"),
        ("c.yaml", f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "aliases repeat more than the limit"),
        ("c.yaml", levels("[@]", 200), "nested too deeply"),
        ("c.yaml", "a: &a [*a]", "inside the value that it names"),
        ("c.yaml", "a: &a {<<: *a}", "inside the value that it names"),
        ("c.yaml", "a: " + "[" * 100_000, "nested too deeply"),
        ("c.yaml", "a: 1" + ":1" * 100_000, "digits"),
        ("c.yaml", 'a: "\\UFFFFFFFF"', "out of range"),
        ("c.yaml", "a: 0x" + "f" * 100_000, "digits"),
        ("c.json", '{"a": ' + "[" * 500 + "]" * 500 + "}", "nested too deeply"),
        ("c.json", '{"a": ' + "9" * 100_000 + "}", "too many digits"),
        ("c.toml", "a" + ".a" * 100_000 + " = 1", "nested too deeply"),
        ("c.toml", "a = {a" + '. "a"' * 100_000 + " = 1}", "nested too deeply"),
        ("c.toml", "a = 0x" + "f" * 100_000, "too many digits"),
        ("c.toml", "a = " + "9" * 100_000, "too many digits"),
    ],
    ids=lambda value: value[:12],
)
def test_a_small_document_cannot_grow_without_bound(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_fields(tmp_path / name, 2**20)
    if name.endswith(".toml"):
        with pytest.raises(InputError, match=cause):
            load_environment(tmp_path / name)


def test_ordinary_aliases_and_merges_read_as_yaml_defines_them():
    text = "deep: {er: {a: &a {x: 1, y: 1}, b: &b {<<: *a, x: 2}}}\nc: {<<: *b, y: 3}\nd: [*a, *a]\n"
    assert yaml.load(text, Loader) == yaml.safe_load(text)
    assert yaml.load(text, Loader)["c"] == {"x": 2, "y": 3}
