"""Statements from files, from an export of issues, and from a forge on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness import retry
from harness.errors import InputError
from harness.workflows.new_task.commits import Commit
from harness.workflows.new_task.forge import Forge, ForgeFault, api_url
from harness.workflows.new_task.issues import Export, closed_by
from harness.workflows.new_task.project import Rejected
from harness.workflows.new_task.statement import Statements, open_tracker

SHA, OTHER = "a1" * 20, "b2" * 20
PATCH = "--- a/sums.py\n+++ b/sums.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n"
ISSUE = {"id": 900, "number": 12, "title": "add() subtracts", "body": 'It gives -1,\r\nfor "1, 2".'}
TEXT = 'add() subtracts\n\nIt gives -1,\nfor "1, 2".'
PULL = {"number": 34, "title": "Use a plus", "body": "Closes #12", "pull_request": {"url": "x"}}
TOKEN = "c0ffee5ecret7oken9x"


def fix(message, merged=""):
    return Commit(SHA, OTHER, message, patch=PATCH, merged_messages=merged)


def export(tmp_path, text):
    (path := tmp_path / "issues").write_bytes(text.encode())
    return Export(path, "local/sums")


@pytest.fixture
def serve(monkeypatch):
    """Starts a forge that gives these answers by path, and notes each request with its Authorization."""
    monkeypatch.setattr(retry, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setenv("FORGE_LOGIN", TOKEN)
    servers = []

    def start(answers):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.append((self.path, self.headers["Authorization"]))
                status, headers, body = answers.get(self.path, (404, {}, {}))
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        servers.append(server := HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        ("Fixes #12", [12]),
        ("A fix\n\nCLOSES: #1, #2 and GH-3. Resolved issue #1", [1, 2, 3]),
        ("Fix Acme/Sums#4, and fixes https://forge.example/acme/sums/-/issues/5", [4, 5]),
        ("Fixes other/project#4, closes https://forge.example/other/project/issues/5", []),
        ("See #12. Prefixes #13. Fix the colour #123abc (#34)", []),
    ],
)
def test_only_the_projects_own_closed_issues_are_linked(tmp_path, message, numbers):
    tracker = export(tmp_path, json.dumps([ISSUE | {"url": "https://forge.example/acme/sums/issues/12"}]))
    assert closed_by(message, tracker) == numbers


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ISSUE], indent=2),
        "\ufeff" + json.dumps([PULL]) + json.dumps([ISSUE]),
        f"{json.dumps(ISSUE)}\r\n\r\n{json.dumps(PULL)}\r\n",
        json.dumps([{"id": 900, "iid": 12, "title": ISSUE["title"], "description": ISSUE["body"]}]),
        'Title,Description,Issue ID\r\n\r\nadd() subtracts,"It gives -1,\r\nfor ""1, 2"".",12\r\n',
    ],
)
def test_an_export_gives_the_statement(tmp_path, text):
    statement = Statements([SHA], None, export(tmp_path, text)).of(fix("Use a plus\n\nFixes #12"))
    assert (statement.text, statement.source) == (TEXT, "issue")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "holds no issue"),
        ('[\n{"number": 1,', "issues:2: not valid JSON"),
        ('[{"id": 12, "title": "t", "body": ""}]', "entry 1: an issue needs its number"),
        ('[{"number": 12, "title": "t"}]', "no `body`"),
        (json.dumps([ISSUE, ISSUE | {"title": "Another"}]), "entry 2: a second issue 12"),
        ("some notes", "expected JSON, or CSV"),
        ('number,title,body\n1,t,"never closed', "not valid CSV"),
    ],
)
def test_a_bad_export_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        export(tmp_path, text)


def test_a_pull_request_only_leads_to_its_issue(tmp_path):
    statements = Statements([SHA], None, export(tmp_path, json.dumps([ISSUE, PULL])))
    assert statements.of(fix("Use a plus (#34)")).text == TEXT
    assert statements.of(fix("Merge branch 'plus'", merged="Fixes #12")).text == TEXT
    assert statements.of(fix("Mend it, fixes #34")).text == "Mend it, fixes #34"
    with pytest.raises(Rejected, match="#13, which is not in"):
        statements.of(fix("Fixes #13"))


def test_an_issue_loses_its_quotation_of_the_fix_and_a_file_does_not(tmp_path):
    quoting = "It subtracts.\n\nTry `return a + b`."
    tracker = export(tmp_path, json.dumps([ISSUE | {"body": quoting}]))
    assert Statements([SHA], None, tracker).of(fix("Fixes #12")).text == "add() subtracts\n\nIt subtracts."
    (tmp_path / f"{SHA[:7].upper()}.MD").write_bytes(f"\ufeff{quoting}\n".replace("\n", "\r\n").encode())
    statement = Statements([OTHER, SHA], tmp_path, tracker).of(fix("Fixes #12"))
    assert (statement.text, statement.notes[-1]) == (quoting, "its statement quotes the fix")


def test_a_statement_that_fits_no_one_commit_is_refused(tmp_path):
    (file := tmp_path / f"{SHA[:8]}.md").write_text(" \n")
    for shas, path, cause in [([SHA, OTHER], file, "one file for 2"), ([OTHER], tmp_path, "no file is named")]:
        with pytest.raises(InputError, match=cause):
            Statements(shas, path, None)
    with pytest.raises(InputError, match="is empty"):
        Statements([SHA], file, None)


def test_a_file_that_names_none_of_the_commits_is_warned_of(tmp_path, caplog):
    for name in f"{SHA[:7]}.md", f"{OTHER[:6]}.md", f"{OTHER}.rst", "c3c3c3c.md", ".gitkeep":
        (tmp_path / name).write_text("It subtracts.")
    assert Statements([SHA, OTHER], tmp_path, None).is_written(fix("A fix"))
    assert f"not used: {OTHER[:6]}.md, {OTHER}.rst, c3c3c3c.md. " in caplog.text


def test_a_forge_is_asked_once_for_each_linked_issue_and_never_by_a_preview(serve):
    moved = (301, {"Location": "/repositories/7/issues/12"}, {})
    echo = (200, {}, ISSUE | {"body": f"I saw {TOKEN}"})
    url, seen = serve({"/repos/acme/sums/issues/12": moved, "/repositories/7/issues/12": echo})
    statements = Statements([SHA], None, open_tracker(f"{url}/repos/acme/sums", "FORGE_LOGIN", "local/sums"))
    commit = fix("Fixes acme/sums#12, fixes other/project#1. See #2")
    assert "#12, not yet fetched" in statements.preview(commit) and not seen
    assert {statements.of(commit).text for _ in range(2)} == {"add() subtracts\n\nI saw [redacted]"}
    assert [login for _, login in seen] == [f"Bearer {TOKEN}"] * 2
    with pytest.raises(Rejected, match="or needs a token"):
        statements.of(fix("Fixes #13"))


def test_no_login_is_sent_unless_it_is_named(serve, monkeypatch):
    for variable in "GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN":
        monkeypatch.setenv(variable, TOKEN)
    path = "/api/v4/projects/acme%2Fsums"
    url, seen = serve({f"{path}/issues/12": (200, {}, {"iid": 12, "title": "Wrong", "description": None})})
    assert Forge(url + path, None).issue(12).text == "Wrong"
    assert seen == [(f"{path}/issues/12", None)]


def test_a_token_reaches_no_other_host(serve, monkeypatch):
    elsewhere, seen_elsewhere = serve({})
    monkeypatch.setenv("http_proxy", elsewhere)
    monkeypatch.setenv("no_proxy", "")
    url, seen = serve({"/repos/a/b/issues/1": (302, {"Location": f"{elsewhere}/?{TOKEN}"}, {})})
    with pytest.raises(ForgeFault, match="another host") as raised:
        Forge(f"{url}/repos/a/b", "FORGE_LOGIN").issue(1)
    assert (len(seen), seen_elsewhere) == (1, []) and TOKEN not in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "error", "cause", "requests"),
    [
        ((401, {}, {"message": TOKEN}), InputError, "refuses the token", 1),
        ((403, {"X-RateLimit-Remaining": "0"}, {}), ForgeFault, "rate limit", 1),
        ((502, {}, {}), ForgeFault, "HTTP 502", 3),
        ((200, {}, "a page to log in"), InputError, "does not answer with an issue", 1),
        ((301, {"Location": "1"}, {}), ForgeFault, "redirected more", 4),
    ],
)
def test_a_forge_that_fails_is_left_alone(serve, answer, error, cause, requests):
    url, seen = serve({"/repos/a/b/issues/1": answer})
    forge = Forge(f"{url}/repos/a/b", "FORGE_LOGIN")
    for number in 1, 2:
        with pytest.raises(error, match=cause) as raised:
            forge.issue(number)
    assert len(seen) == requests and TOKEN not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "variable", "cause"),
    [
        ("http://forge.example/repos/a/b", "FORGE_LOGIN", "only over https"),
        (f"https://me:{TOKEN}@forge.example/repos/a/b", None, "no login"),
        (f"https://forge.example/repos/a/b?private_token={TOKEN}", None, "no query"),
        ("https://forge.example/a/b", None, "address in the API"),
        ("https://forge.example/repos/a/b", TOKEN, "name of a variable"),
        ("issues.json", "FORGE_LOGIN", "needs a forge's URL"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_request(monkeypatch, url, variable, cause):
    monkeypatch.setenv("FORGE_LOGIN", TOKEN)
    with pytest.raises(InputError, match=cause) as raised:
        open_tracker(url, variable, "a/b")
    assert TOKEN not in str(raised.value)


def test_a_projects_page_stands_for_its_api():
    assert api_url("https://github.com/acme/sums.git") == "https://api.github.com/repos/acme/sums"
    assert api_url("https://gitlab.com/acme/x/sums/-/issues") == "https://gitlab.com/api/v4/projects/acme%2Fx%2Fsums"
