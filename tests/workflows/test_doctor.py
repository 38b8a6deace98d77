import sys

import pytest

from harness.sandbox.backend import Obstacle
from harness.sandbox.docker import podman
from harness.sandbox.docker.engine import Engine
from harness.sandbox.docker.images import DockerImages
from harness.sandbox.host import rootless
from harness.sandbox.settings import Limits
from harness.workflows import doctor
from tests.support import harness


def test_doctor_checks_a_working_machine(base_image):
    done = harness("doctor")
    assert done.returncode == 0, done.stdout
    assert all(topic in done.stdout for topic in ("engine", "disk", "CPUs", "architecture", "ran a command"))


def test_doctor_says_how_to_get_an_engine(monkeypatch, tmp_path):
    monkeypatch.delenv("HARNESS_ENGINE", raising=False)
    done = harness("doctor", env={"PATH": str(tmp_path), "DOCKER_HOST": f"unix:///{tmp_path.name}/none.sock"})
    assert done.returncode == 3
    assert "Podman is not installed" in done.stdout and "To mend it: install Docker. Or install Podman" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_the_advice_is_for_the_engine_that_was_chosen(monkeypatch, tmp_path):
    def install(program, script):
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / program).chmod(0o755)

    def advice():
        return [check.mend for check in doctor.examine() if check.topic != "git"]

    install("docker", "exit 0")
    monkeypatch.setenv("HARNESS_ENGINE", "podman")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert advice() == ["install Podman, as with `sudo apt-get install -y podman`"]
    install("podman", "exit 125")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(podman, "podman_obstacles", lambda: [Obstacle("it lacks a thing", "get it")])
    assert advice() == ["run `podman info`, which shows what Podman lacks", "have an administrator run `get it`"]


def test_a_back_end_that_answers_names_what_it_lacks(apptainer, monkeypatch):
    monkeypatch.setenv("HARNESS_ENGINE", "apptainer")
    monkeypatch.setattr(rootless, "has_fuse", lambda: False)
    checks = {check.topic: check for check in doctor.examine()}
    assert checks["without root"].level == "failed" and "chmod 666 /dev/fuse" in checks["without root"].mend
    assert "Slurm" in checks["limits"].mend


def test_a_podman_with_no_root_on_cgroup_v1_is_not_believed_and_is_asked_for_no_limit(engine, base_image, monkeypatch):
    monkeypatch.setattr(engine, "info", engine.info | {"Rootless": True, "CgroupVersion": "1"})
    assert engine.capabilities.dropped(Limits(cpus=0.5)) == ("memory", "processes", "CPU")
    with engine.start(base_image, Limits(), lifetime=60) as box:
        assert not engine.api.inspect_container(box.id)["HostConfig"]["Memory"]


def test_doctor_says_how_to_mend_a_small_or_foreign_machine(engine, monkeypatch):
    small = {"NCPU": 1, "MemTotal": 2**30, "Architecture": "aarch64", "PidsLimit": False}
    monkeypatch.setattr(Engine, "info", engine.info | small)
    monkeypatch.setattr(DockerImages, "free_space", lambda _: 10**8)
    assert {check.topic: check.level for check in doctor.examine() if check.mend} == {
        "limits": "warning",
        "disk": "failed",
        "CPUs": "warning",
        "memory": "warning",
        "architecture": "warning",
    }
