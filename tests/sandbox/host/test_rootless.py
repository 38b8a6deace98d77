from harness.sandbox.host import rootless
from harness.sandbox.host.rootless import apptainer_obstacles, podman_obstacles


def commands(monkeypatch, obstacles, settings=None, ranges=()):
    monkeypatch.setattr(rootless.os, "getuid", lambda: 1000)
    monkeypatch.setattr(rootless.getpass, "getuser", lambda: "user")
    monkeypatch.setattr(rootless.os, "access", lambda path, mode: True)
    monkeypatch.setattr(rootless.shutil, "which", str)
    monkeypatch.setattr(rootless, "_setting", (settings or {}).get)
    monkeypatch.setattr(rootless, "_ranges", lambda: list(ranges))
    return [obstacle.command for obstacle in obstacles() if obstacle.is_fatal]


def test_a_kernel_that_gives_no_user_namespace_is_named_with_its_command(monkeypatch):
    assert commands(monkeypatch, apptainer_obstacles, {"user.max_user_namespaces": "9"}) == []
    assert commands(monkeypatch, apptainer_obstacles, {"user.max_user_namespaces": "0"}) == [
        "sudo sysctl -w user.max_user_namespaces=15000"
    ]


def test_podman_needs_a_range_of_ids_that_nobody_has(monkeypatch):
    assert commands(monkeypatch, podman_obstacles, ranges=[["1000", "100000", "65536"]]) == []
    assert commands(monkeypatch, podman_obstacles, ranges=[["other", "100000", "65536"]]) == [
        "sudo usermod --add-subuids 165536-231071 --add-subgids 165536-231071 user"
    ]
