"""The docs agree with the code. Their Python examples are run by the tests of what they show."""

import re
import shlex

import pytest

from harness import api
from scripts import make_docs
from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_up_to_date():
    for path, text in make_docs.pages().items():
        assert path.read_text("utf-8") == text, f"{path.name} is stale: run `make docs`"


def test_the_api_page_shows_the_exported_names_and_no_others():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert sorted(re.findall(r"^### `(\w+)`", text, re.MULTILINE)) == sorted(api.__all__)
    assert set(re.findall(r"\bapi\.(\w+)", text)) <= set(api.__all__)


def test_no_promised_name_is_dropped():
    functions = {"compare", "evaluate", "grade", "load_run", "load_set"}
    classes = {"Comparison", "GradingSettings", "Limits", "Run", "Status", "Task", "TaskSet", "Verdict"}
    assert functions | classes | {"HarnessError", "InfraError", "InputError"} <= set(api.__all__)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_the_paths_that_are_named_exist(page):
    named = re.findall(r"`((?:harness|tests|benchmarks|scripts)/[\w./-]*)", prose(page))
    assert [path for path in named if not (ROOT / path).exists()] == []


@each_page
def test_the_commands_that_are_shown_parse(page):
    commands = dict(make_docs.commands())
    scripts = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for line in re.findall(r"^harness .*", scripts, re.MULTILINE):
        (name,) = (name for name in commands if line.startswith(f"{name} "))
        arguments = shlex.split(line.removeprefix(name), comments=True)
        commands[name].make_context(name, arguments)  # raises at an unknown or missing flag
