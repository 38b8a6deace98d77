"""Made-up secrets, planted where users keep them, are found nowhere afterwards."""

import functools
import io
import json
import random
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.sandbox.registry import built_image_name
from harness.tasks.formats.swebench import row_from_task
from harness.tasks.formats.swebench.recipe_columns import recipe_to_row
from harness.tasks.recipe import Recipe
from harness.tasks.sets import load_set
from tests.model_server import ModelServer
from tests.projects import PYTEST, SUMS, commit, git
from tests.support import harness

PLACES = "variable", "proxy", "repository", "skill", "provider", "judge", "setting", "elsewhere"
SECRETS = {place: "Zq" + random.Random(place).randbytes(14).hex() for place in PLACES}
# It runs on the host, and is careless with all that it can see there.
CARELESS = """
import os, pathlib
class Agent:
    def run(self, job):
        job.journal.hide(vault := pathlib.Path(os.environ["VAULT"]).read_text())
        search = "env; cat /proc/1/environ; grep -rIs Zq /etc /opt/harness /testbed /root /tmp; git remote -v"
        with open(os.environ["BOXES"], "a") as boxes:
            boxes.write(job.box.exec(search, timeout=60).text)
        seen = " ".join(os.environ[name] for name in ("DATABASE_PASSWORD", "https_proxy")) + " " + vault
        print(seen)
        job.journal.log("output", seen)
        job.box.exec(f"sed -i 's/a - b/a + b/' sums.py; echo 'print(\\"{seen}\\")' >> sums.py", timeout=60)
        return seen
"""
CALLS = """python -c 'import os, urllib.request as r
try: r.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{\\"messages\\": []}")
except r.HTTPError as error: print(error.read())'"""


def stored(*folders):
    """All that is in them, also inside the cache's archives."""
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        yield str(path), path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
                yield from ((f"{path}/{name}", archive.read(name)) for name in archive.namelist())


@pytest.fixture
def repository(tmp_path):
    """The address of a repository on a server of the test's own, with a password in it."""
    commit(tmp_path / "served/sums", SUMS)
    git(tmp_path / "served/sums", "update-server-info")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://ci:{SECRETS['repository']}@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_no_planted_secret_is_in_an_image_a_box_a_stored_file_or_the_output(engine, nightly, repository, request):
    folder, task = nightly.folder, nightly.task
    nightly.env |= {
        "DATABASE_PASSWORD": SECRETS["variable"],
        "https_proxy": repository.replace(SECRETS["repository"], SECRETS["proxy"]),
        "PROVIDER": SECRETS["provider"],
        "VAULT": str(nightly.write("vault", SECRETS["elsewhere"])),
        "BOXES": str(folder / "boxes"),
        "HARNESS_CACHE": str(folder / "cache"),
    }
    nightly.write("agent.py", CARELESS)
    nightly.write("skill/.env", f"OWN={SECRETS['skill']}\n")
    dockerfile = f"FROM {task.image}\nARG https_proxy\nENV https_proxy=$https_proxy\nRUN echo {folder.name} > /etc/n\n"
    unique = PYTEST.model_copy(update={"install": (f"echo {folder.name}",)})
    recipes = {
        "cloned": Recipe(environment=unique, source=f"{repository}/sums/.git"),
        "written": Recipe(dockerfile=nightly.write("box/Dockerfile", dockerfile)),
    }
    nightly.configure(skill_path="skill", baseline_type="none")
    row = row_from_task(task) | {"image": ""}
    rows = [row | {"instance_id": name} | recipe_to_row(recipe) for name, recipe in recipes.items()]
    images = [built_image_name(each) for each in load_set(str(nightly.write("set.jsonl", json.dumps(rows)))).tasks]
    request.addfinalizer(lambda: [engine.api.remove_image(name) for name in images if engine.image_id(name)])

    said = nightly.run()
    assert [(row.resolved, row.patch_masked) for row in nightly.rows(1)] == [(True, True)] * 2
    exported = harness("export", nightly.iteration(1), "--out", folder / "workspace/preds.jsonl", env=nightly.env)
    assert exported.returncode == 3 and "held a secret" in exported.stdout

    prose = {"eval_id": 0, "prompt": "Greet", "assertions": [{"name": "polite", "check": "It is polite"}]}
    nightly.write("evals.json", json.dumps({"evals": [prose]}))
    judge = {"command": f"TOKEN={SECRETS['judge']}; echo 401: $TOKEN $DATABASE_PASSWORD >&2; false"}
    with ModelServer() as server:
        access = {"api": "openai", "model": "m", "base_url": server.url, "api_key_env": "PROVIDER"}
        nightly.configure(
            eval_set_path="evals.json",
            image=task.image,
            judge=judge,
            agent={"type": "command", "command": "true"},
            baseline_type="agent",
            baseline_agent={"type": "command", "command": CALLS, **access},
        )
        said += nightly.run(status=3)
    assert "the judge exited with 1: 401: [redacted] [redacted]" in said and "provided: [redacted]" in said

    nightly.configure(agent={"type": "command", "command": f"cli --api-key {SECRETS['setting']}"})
    said += nightly.run(status=2)

    boxes = (folder / "boxes").read_text()
    assert boxes.count("HOSTNAME=sandbox") >= 2
    found = {"output": said.encode(), "boxes": boxes.encode(), **dict(stored(folder / "workspace", folder / "cache"))}
    for name in images:
        found[name] = json.dumps([engine.api.inspect_image(name), engine.api.history(name)]).encode()
    assert [(place, where) for place in PLACES for where in found if SECRETS[place].encode() in found[where]] == []
    assert [path for path, content in stored(folder / "workspace") if bytes(folder) in content] == []


def test_blanking_changes_no_verdict_and_a_blanked_answer_is_never_graded(nightly, base_image):
    named = {"name": "named", "command": "grep post.res $HARNESS_RESPONSE"}
    entry = {"eval_id": 0, "prompt": "Name one", "assertions": [named, {"name": "polite", "check": "It is polite"}]}
    nightly.write("evals.json", json.dumps({"evals": [entry]}))
    agent, judge = {"type": "command", "command": "echo post''gres"}, {"command": f"cat {nightly.folder}/ruling"}
    nightly.configure(eval_set_path="evals.json", image=base_image, agent=agent, judge=judge)
    nightly.env["POSTGRES_PASSWORD"] = "postgres"
    nightly.run(status=3)
    nightly.write("ruling", '{"passed": true}')
    nightly.run()
    assert [row.resolved for row in nightly.rows(1)] == [True]
    assert [path for path, content in stored(nightly.iteration(1)) if b"postgres" in content] == []


@pytest.mark.parametrize("file", ["skill/run.sh", "tools/bin/cli", "files/in.txt", "evals.json"])
def test_a_file_with_a_secret_is_refused_before_anything_is_stored(nightly, file):
    texts = dict.fromkeys(("skill/run.sh", "tools/bin/cli", "files/in.txt"), "A text")
    entry = {"eval_id": 0, "prompt": "A text", "input_files": ["files"], "should_trigger": True}
    for name, text in (texts | {"evals.json": json.dumps({"evals": [entry]})}).items():
        nightly.write(name, text.replace("A text", SECRETS["variable"]) if name == file else text)
    agent = {"type": "command", "command": "cli", "tools": "tools"}
    nightly.configure(eval_set_path="evals.json", image=nightly.task.image, skill_path="skill", agent=agent)
    nightly.env["OWN_TOKEN"] = SECRETS["variable"]
    said = nightly.run(status=2)
    assert "holds the value of OWN_TOKEN" in said and file.rpartition("/")[2] in said and not nightly.nights
