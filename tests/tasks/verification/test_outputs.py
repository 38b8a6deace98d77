import io
import random
import subprocess
import tarfile

import pytest

from harness.redaction import hide
from harness.tar import File
from harness.tasks.verification.outputs import Outputs
from tests.projects import outputs

FOLDER, FILE, LINK, HARD_LINK = tarfile.DIRTYPE, tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.parametrize(
    "members",
    [
        [("../a", FILE, "")],
        [("/a", FILE, "")],
        [("..", FOLDER, ""), ("../a", FILE, "")],
        [("a/b", FILE, "")],
        [("a", LINK, "/usr/bin"), ("a/grep", FILE, "")],
        [("a", FOLDER, ""), ("a", LINK, "/usr/bin")],
        [("a", HARD_LINK, "/usr/bin/grep")],
        [("a", tarfile.BLKTYPE, "")],
        [(".", LINK, "/")],
    ],
)
def test_an_archive_that_could_reach_past_the_workspace_is_refused(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, kind, target in [(".", FOLDER, ""), *members]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
    with pytest.raises(ValueError, match=r"outside|not kept"):
        Outputs.from_archive(buffer.getvalue())


def test_a_secret_is_masked_in_names_and_contents():
    hide(secret := "sk-0f3a9c1e7b5d2468aa")
    assert secret.encode() not in outputs({f"{secret}/a": f"key={secret}"}).masked().archive()


@pytest.mark.parametrize("seed", range(3))
def test_git_applies_the_diff(tmp_path, seed):
    draw = random.Random(seed)

    def edited(text):
        lines = text.splitlines(keepends=True)
        for _ in range(draw.randrange(4)):
            place = draw.randint(0, len(lines))
            lines[place : place + draw.randrange(3)] = draw.choices(
                [b"a\n", b"b\r\n", b"\xe9\n", b"-- c"], k=draw.randrange(9)
            )
        return b"".join(lines)

    names = [f"{draw.choice(['', 'a b', 'é', chr(10), chr(34), 'in/'])}{number}" for number in range(150)]
    before = {name: edited(edited(b"")) for name in names[:120]} | {"long": b"1\n2\n" * 3000}
    after = {name: edited(before.get(name, b"")) for name in names[20:]} | {"long": b"1\n3\n" * 3000}
    (tmp_path / "in").mkdir()
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    diff = outputs(after, tuple(names[:20])).diff({name: File(content) for name, content in before.items()})
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=tmp_path, check=True)
    assert {
        str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    } == after
