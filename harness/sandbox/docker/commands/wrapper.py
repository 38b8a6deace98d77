"""The shell that runs a script for us, and marks where the script's output begins and ends.

It uses builtins alone, and gets the script on standard input, which has no limit of size and does not show in `ps`.
Its own standard error is a side channel: the script's is merged into the output, dropped, or left there.

Two checks tell a quiet script from a stalled connection. A *ping* is a little input that we send to the script.
A *probe* is a second command, which writes to the side channel and looks whether the ping has arrived.
"""

import re
import secrets

from harness.sandbox.transfer import script_bytes

BASH = ["bash", "-c", """LC_ALL=C IFS= read -rd '' _harness_text && eval "$_harness_text\""""]
HIGH_STATUS = 128
"""The wrapper exits with no more than this, so a higher status from the engine means that the wrapper was killed."""
PROBED, ANSWER = b"\x05", b"\x06"
"""On the side channel: from `probe`, and from a script that answers a ping on its descriptor 3."""
INPUT_WAITS, NO_INPUT_WAITS, GONE = 41, 42, 43

# The trap also runs when no process can be forked, which bash takes for fatal.
# It tries again because some programs leave their output non-blocking, and a write to a full pipe then fails.
# Docker 29 lets a process open 1,024 files unless it asks for more. Test lists were recorded with a million.
_TEXT = """
ulimit -Sn 1048576 2>&- || ulimit -Sn hard 2>&-
_harness_end() {{
  local status=$?
  {check_input}
  SECONDS=0
  until printf '{mark}%03d' $status >&{channel} 2>&- || [ $SECONDS -gt 20 ]; do :; done
  [ $status -le {high} ] || exit {high}
}}
trap _harness_end EXIT
printf '{mark}:%d:' $$ >&2
( unset -f _harness_end; unset _harness_text; exec {redirections}; eval {script} )
"""
# We never end the input, so its end means that some of it may be missing.
_CHECK_INPUT = "if read -t 0; then read -rn 1 -t 1; [ $? != 1 ] || exit 1; fi"
# Podman calls a command running until its output is passed on, even if its process has gone or is a zombie.
_PROBE = f"""
[ -L /proc/$1/fd/2 ] || exit {GONE}
exec < /proc/$1/fd/0 > /proc/$1/fd/2 || exit
read -t 0 && status={INPUT_WAITS} || status={NO_INPUT_WAITS}
printf '\\{PROBED[0]:03o}' && exit $status
"""


class Wrapper:
    """One script's wrapper: the text that `BASH` reads, and the random marks that then stand in the output."""

    def __init__(self) -> None:
        self.mark = secrets.token_hex(16)
        self.opening = re.compile(rb"%b:(\d{1,9}):" % self.mark.encode())
        self.status: int | None = None
        """The script's exit status, once `strip` has met it."""
        self._ending = re.compile(rb"%b(\d{3})" % self.mark.encode())
        self._held = b""

    def text(self, script: str, stdin: bytes | None, *, merge: bool = True) -> bytes:
        """For a script that reads `stdin` or, with None, one that we talk to."""
        channel, check_input, errors = 1, "", "2>&1" if merge else ""
        if stdin is None:
            # The end is marked on the side channel, so that no output is held back.
            redirections, channel = "3>&2 2>/dev/null", 2
        elif stdin:
            # Counting the bytes gives an end of input without half-closing the connection, which TLS cannot do.
            redirections, check_input = f"{errors} < <(exec head -c {len(stdin)} 2>/dev/null)", _CHECK_INPUT
        else:
            redirections = f"{errors} < /dev/null"
        quoted = "'" + script.replace("'", r"'\''") + "'"
        fields = {"mark": self.mark, "high": HIGH_STATUS, "channel": channel, "check_input": check_input}
        return script_bytes(_TEXT.format(script=quoted, redirections=redirections, **fields)) + b"\0"

    def strip(self, chunk: bytes) -> bytes:
        """The output that is now known to be no part of the end mark. A background process may write after that."""
        data = self.rest() + chunk
        if self.status is not None:
            return data
        if found := self._ending.search(data):
            self.status = int(found[1])
            return data[: found.start()] + data[found.end() :]
        size = len(self.mark) + 3
        self._held = data[-size:]
        return data[:-size]

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return held


def probe(pid: int) -> str:
    """A script that writes to a wrapper's side channel, and exits with whether input waits to be read there."""
    return _PROBE.replace("$1", str(pid))
