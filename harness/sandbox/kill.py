"""Scripts for `Sandbox.signal` that kill a command in a sandbox. They use builtins alone, so they need no fork.

With `keep_services`, what has sent its output elsewhere lives on.
"""

MARK = "HARNESS_COMMAND"
"""A variable that each command gets with a value of its own, and that its children inherit."""

# `each_process FUNCTION` calls it for each one, with `process`, `parent`, `session` and `marked` set.
_EACH_PROCESS = """
each_process() {
  local visit=$1
  for folder in /proc/[0-9]*; do
    read -r stat < "$folder/stat" || continue
    set -- ${stat##*) }; process=${folder#/proc/} parent=$2 session=$4 marked=
    while IFS= read -r -d '' setting; do [ "$setting" != "$mark" ] || marked=1; done < "$folder/environ"
    "$visit"
  done 2>/dev/null
}
"""
# A child may leave the session or drop the mark from its environment, but hardly both.
_KILL_MARKED_SESSIONS = """
declare -A sessions
kill_if_ours() { [ -z "$marked" ] || sessions[$session]=1; [ -z "${sessions[$session]}" ] || kill -9 "$process"; }
for _ in 1 2 3 4 5; do each_process kill_if_ours; done
"""
# The leader's parent is outside the sandbox.
_FIND_LEADER = """
note_if_leader() { if [ -n "$marked" ] && [ "$parent" = 0 ]; then leader=$process; fi; }
each_process note_if_leader
"""
_KILL_GROUP = 'kill -9 -- "-$leader"'
# What still writes to the leader's own output is the command at work. Anything may share /dev/null with it.
_KILL_ALL_BUT_SERVICES = """
kill -STOP "$leader" || exit
for _ in 1 2 3 4 5; do
  for output in /proc/[0-9]*/fd/[12]; do
    process=${output#/proc/}; process=${process%%/*}
    [ "$process" != "$leader" ] && [ ! "$output" -ef /dev/null ] || continue
    if [ "$output" -ef "/proc/$leader/fd/1" ] || [ "$output" -ef "/proc/$leader/fd/2" ]; then kill -9 "$process"; fi
  done
done 2>/dev/null
kill -9 "$leader"
"""


def kill_by_mark(mark: str, *, keep_services: bool) -> str:
    """For the command that was started with this value of MARK."""
    kill = _FIND_LEADER + _KILL_ALL_BUT_SERVICES if keep_services else _KILL_MARKED_SESSIONS
    return f"mark={MARK}={mark}{_EACH_PROCESS}{kill}"


def kill_by_pid_file(pid_file: str, *, keep_services: bool) -> str:
    """For the command that wrote its `$$` to the file."""
    kill = _KILL_ALL_BUT_SERVICES if keep_services else _KILL_GROUP
    return f"read -r leader < {pid_file} || exit; {kill}"
