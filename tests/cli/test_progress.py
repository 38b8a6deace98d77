import os
import pty
import subprocess
import sys

_PRINT_UNDER_A_BAR = """
from harness.cli.process import say, say_aside
from harness.cli.progress import progress

with progress() as bar:
    bar.begin(2, [])
    say("a result")
    say_aside("an [aside]")
"""


def test_results_reach_their_pipe_while_a_terminal_shows_the_bar():
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        command = [sys.executable, "-c", _PRINT_UNDER_A_BAR]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=os.environ | {"TERM": "xterm"})
        assert (done.returncode, done.stdout) == (0, b"a result\n")
        text = shown.read(2**16)
    assert b"0/2" in text and b"an [aside]" in text
