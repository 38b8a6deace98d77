"""Runs mini-swe-agent with every address blocked but one, and prints what it tried and how each trial ended.

Arguments: the model server's port, then the agents' settings as JSON.
"""

import json
import sys
from types import SimpleNamespace

tried = []


def watch(event, args):
    if event in ("socket.connect", "socket.sendto"):
        address = args[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = args
    else:
        return
    if tuple(address[:2]) != ("127.0.0.1", int(sys.argv[1])):
        tried.append(str(address[:2]))
        raise PermissionError("blocked by the test")


def submit(command, **options):
    return SimpleNamespace(ok=True, text="COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n")


def ending(fields):
    from harness.agents.adapters.registry import make_agent
    from harness.agents.journal import Journal
    from harness.agents.protocol import Job
    from harness.errors import HarnessError
    from tests.agents.working import settings

    uname = SimpleNamespace(text="Linux\n6\n1\nx86_64\n")
    box = SimpleNamespace(exec=submit, workdir="/work", sandbox=SimpleNamespace(exec=lambda *_, **__: uname))
    chosen = settings(**fields)
    journal = Journal(chosen.limits)
    try:
        text = make_agent(chosen, None).run(Job(box, "Fix it.", None, 1, journal))
    except HarnessError as error:
        text = f"{type(error).__name__}: {error}"
    return {"text": text, "cost": journal.record(text).cost}


if __name__ == "__main__":
    sys.addaudithook(watch)
    endings = [ending(fields) for fields in json.loads(sys.argv[2])]
    print(json.dumps({"tried": tried, "endings": endings}))
