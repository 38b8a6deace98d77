import errno
import fcntl
import os
import threading

import pytest

from harness.errors import InfraError
from harness.sandbox.cancellation import Cancellation
from harness.sandbox.host.locks import making, removing, using


def go_on():
    pass


def test_the_wait_to_make_a_thing_ends_with_the_runs_own_cause(tmp_path):
    cancellation = Cancellation()
    cancellation.cause = "the engine was lost"
    with making(tmp_path / "locks", "it", go_on), making(tmp_path / "locks", "another", go_on):
        threading.Timer(0.1, cancellation.close).start()
        with (
            pytest.raises(InfraError, match="the engine was lost"),
            making(tmp_path / "locks", "it", cancellation.raise_if_closed),
        ):
            pass
    with making(tmp_path / "locks", "it", go_on):
        pass


def test_locks_work_as_nfs_gives_them(tmp_path, monkeypatch):
    (file := tmp_path / "lock").touch()
    real = fcntl.flock

    def as_nfs(descriptor, mode):
        if mode & fcntl.LOCK_EX and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & 3:
            raise OSError(errno.EBADF, "it is not open for writing")
        real(descriptor, mode)

    monkeypatch.setattr(fcntl, "flock", as_nfs)
    with making(tmp_path, "it", go_on), using(file), pytest.raises(InfraError, match="is using"), removing(file, "it"):
        pass


@pytest.mark.parametrize("answer", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_work_goes_on_where_there_are_no_locks(tmp_path, monkeypatch, answer):
    def without_locks(descriptor, mode):
        raise OSError(answer, os.strerror(answer))

    (file := tmp_path / "lock").touch()
    monkeypatch.setattr(fcntl, "flock", without_locks)
    with making(tmp_path, "it", go_on), using(file), removing(file, "it"):
        pass
