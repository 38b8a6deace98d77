"""An agent's whole trial on Apptainer, whose tools, streams and signals share no code with Docker's."""

import json

from harness.runs.store.run import load_run
from harness.runs.store.work import stored_work
from tests.model_server import KEY, Say
from tests.projects import write_set
from tests.support import harness

CLI = """#!/usr/bin/env python
import json, os, sys, urllib.request
body = json.dumps({"messages": [{"role": "user", "content": sys.stdin.read()}]}).encode()
reply = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
print(json.load(reply)["content"][0]["text"])
"""


def test_an_agent_with_tools_and_the_gateway_resolves_a_task(sums_on_apptainer, server, provider_env, tmp_path):
    task, tools = sums_on_apptainer, tmp_path / "tools"
    (tools / "bin").mkdir(parents=True)
    (tools / "bin/ask").write_text(CLI)
    (tools / "bin/ask").chmod(0o755)
    (tools / "notes").write_text(task.patch)
    server.script = lambda call: Say("sed -i 's/a - b/a + b/' sums.py")
    command = "ask | bash; touch /opt/harness/tools/mine; ls /opt/harness/tools"
    model = {"api": "anthropic", "model": "scripted", "base_url": server.url, "api_key_env": "SCRIPTED"}
    agent = {"type": "command", "tools": "tools", "command": command, **model}
    write_set(tmp_path / "set.jsonl", [task])
    config = {"eval_set_path": "set.jsonl", "trials_per_eval": 1, "agent": agent}
    (tmp_path / "config.json").write_text(json.dumps(config))

    work = tmp_path / "work"
    done = harness("bench", tmp_path / "config.json", "--workspace", work, env={"HARNESS_ENGINE": "apptainer"})

    assert done.returncode == 0, done.stdout + done.stderr
    (row,), (call,) = load_run(work / "iteration-1").trials, server.calls
    assert (row.status, row.steps, row.tokens) == ("resolved", 1, call.tokens)
    assert call.headers["x-api-key"] == KEY and task.problem_statement in call.text
    # The tools are read-only, and have lost the file that holds the answer.
    assert stored_work(work / "iteration-1" / row.folder).record.text == "bin\n"
