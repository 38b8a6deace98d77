"""Small rows and files of our own."""

import json
import os
import subprocess

PATCH = "diff --git a/m.py b/m.py\n--- a/m.py\n+++ b/m.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
GIT_ENV = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def row(instance_id="a__b-1", **columns):
    return {
        "instance_id": instance_id,
        "repo": "a/b",
        "base_commit": "abc123",
        "patch": PATCH,
        "FAIL_TO_PASS": ["t.py::new"],
        "PASS_TO_PASS": ["t.py::old"],
        "test_command": "pytest -rA",
        "log_parser": "pytest",
        "image": "local/image:1",
    } | columns


def jsonl(path, *rows):
    path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    return str(path)


def command_of(script):
    return script.split(": '>>>>> Start Test Output'\n")[1].split("\n: '>>>>> End Test Output'")[0]


def git(folder, *args, stdin=None):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *args]
    return subprocess.run(command, cwd=folder, env=GIT_ENV, input=stdin, capture_output=True, check=True).stdout
