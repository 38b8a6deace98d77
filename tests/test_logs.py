import logging
import os
import re
import threading
from logging.handlers import BufferingHandler

import pytest

from harness.errors import InfraError, InputError, PermanentFault
from harness.logs import Logger, about_trial, keeping_for_run_log, run_log
from harness.retry import retry
from harness.runs.store.folder import open_run
from harness.runs.store.records import Arm, Rule, RunInfo, SetInfo
from harness.threads import start_thread

log = Logger("harness.somewhere")
SECRET = "q7Zk2Lw9Xv4Tn8Rb3Yc6"


def logged(folder):
    """The text of each line, which must begin as a record does."""
    lines = (folder / "run.log").read_text().splitlines()
    return [re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ [A-Z]+ +(.*)", line)[1] for line in lines]


def a_run(name):
    return RunInfo(set=SetInfo(name=name, hash="", tasks=[]), arms=[Arm(name="arm")], rule=Rule(name="strict"))


def test_runs_in_one_process_each_get_their_own_records(tmp_path):
    both_open = threading.Barrier(2)

    def run(name):
        (tmp_path / name).mkdir()
        with run_log(tmp_path / name):
            both_open.wait(10)
            with about_trial("arm/t0"):
                start_thread(log.debug, f"of {name}").join()
            log.debug("of no trial")
            both_open.wait(10)
        log.warning("too late")

    for thread in [start_thread(run, name) for name in "ab"]:
        thread.join()
    assert [logged(tmp_path / name) for name in "ab"] == [[f"[arm/t0] of {name}", "of no trial"] for name in "ab"]


def test_no_secret_gets_in(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("PROVIDER_API_KEY", SECRET)
    with run_log(tmp_path):
        log.debug("refused: %s", ValueError(f"{SECRET} at https://me:opensesame@proxy.invalid/"))
    assert logged(tmp_path) == caplog.messages == ["refused: [redacted] at https://me:[redacted]@proxy.invalid/"]


@pytest.mark.parametrize("mark", ["\n", "\r", "\r\n", "\x0b", "\x85", "\u2028", "\x1b[2K", "\0", "\u202e", "\udcff"])
def test_quoted_text_makes_no_line_of_its_own_and_no_control_character(tmp_path, mark):
    with run_log(tmp_path), about_trial(f"t0{mark}"):
        log.debug("it said: %s", f"{mark}2030-01-01T00:00:00Z DEBUG   [t1] ended as resolved")
    (line,) = logged(tmp_path)
    assert line.startswith("[t0") and line.isprintable()


def test_it_begins_with_what_came_before_the_folder_and_ends_with_what_stopped_the_run(tmp_path):
    (second := tmp_path / "second").mkdir()
    with keeping_for_run_log():
        log.debug("connecting")
        with pytest.raises(KeyboardInterrupt), run_log(tmp_path):
            raise KeyboardInterrupt
        with run_log(second):
            log.debug("later")
    assert logged(tmp_path) == ["connecting", "the run is stopped by KeyboardInterrupt"]
    assert logged(second) == ["later"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to("victim")])
def test_a_log_that_is_no_plain_file_is_not_written_and_stops_nothing(tmp_path, said, make):
    make(tmp_path / "run.log")
    with run_log(tmp_path):
        log.debug("lost")
    assert len(said) == 1 and "keeps no log" in said[0] and not (tmp_path / "victim").exists()


def test_a_program_that_turns_logging_off_still_gets_a_run_log(tmp_path):
    logging.disable()
    try:
        with run_log(tmp_path):
            log.debug("kept")
    finally:
        logging.disable(logging.NOTSET)
    assert logged(tmp_path) == ["kept"]


def test_it_moves_aside_with_its_run(tmp_path):
    for name in ("first", "second"):
        with open_run(tmp_path / "run", a_run(name)) as folder:
            folder.begin([])
    (old,), (moved, new) = logged(tmp_path / "run.1"), logged(tmp_path / "run")
    assert old.endswith("eval of first") and new.endswith("eval of second") and moved.endswith("run.1")


def test_a_file_is_refused_as_a_runs_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"), open_run(tmp_path / "file", a_run("set")):
        pass


@pytest.mark.parametrize("name", ["", "harness"])
@pytest.mark.parametrize(("level", "expected"), [(logging.INFO, ["told"]), (logging.DEBUG, ["detail", "told"])])
def test_a_program_gets_the_levels_that_it_asked_for(tmp_path, caplog, name, level, expected):
    with run_log(tmp_path):
        pass  # what it sets after an earlier run holds too
    package, own = logging.getLogger("harness"), BufferingHandler(10)
    caplog.set_level(level, name)
    logging.getLogger(name).addHandler(own)
    before = package.level, package.propagate, list(package.handlers)
    try:
        with run_log(tmp_path):
            log.debug("detail")
            log.info("told")
        assert (package.level, package.propagate, package.handlers) == before
    finally:
        logging.getLogger(name).removeHandler(own)
    assert [record.getMessage() for record in own.buffer] == expected
    assert logged(tmp_path) == ["detail", "told"]


def test_each_try_that_fails_is_logged_with_its_cause(tmp_path, said):
    waits, faults = [], iter([InfraError("one"), InfraError("two"), InfraError("three"), PermanentFault("four")])

    def work():
        raise next(faults)

    with run_log(tmp_path):
        for last in ("three", "four"):
            with pytest.raises(InfraError, match=last):
                retry(work, first_wait=0.1, sleep=waits.append, announce=str)
    assert [line for line in logged(tmp_path) if line not in said] == [
        "try 1 of 3 failed, and is retried: one",
        "try 2 of 3 failed, and is retried: two",
        "try 3 of 3 failed, and was the last: three",
    ]
    assert said == ["one; trying again in 0 s", "two; trying again in 0 s"]
    assert 0.1 <= waits[0] < 0.2 <= waits[1] < 0.3
