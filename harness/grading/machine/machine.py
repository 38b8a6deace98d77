"""A container as a Harbor task describes it: its users, variables, services, and a network for each phase."""

import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from harness.errors import InfraError
from harness.grading.blame import BlamelessFault
from harness.grading.network.host import RelayHost, relayed
from harness.grading.phases.runner import AttemptRunner
from harness.sandbox.backend import ImageInfo
from harness.sandbox.protocol import ExecResult, Sandbox
from harness.sandbox.settings import Limits
from harness.tar import File, pack
from harness.tasks.hosts import NO_STAND_INS
from harness.tasks.verification.reward import HealthCheck, MachineSpec, Phase, filled_in

OWN_SECONDS = 600
"""For each of our own commands."""
_ENTRYPOINT_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 0.5
_FOLDERS = "/logs/agent /logs/verifier /logs/artifacts /opt/harness/home"
_PREPARE = (
    f"mkdir -p {_FOLDERS} && chmod 777 {_FOLDERS} && chmod 1777 /opt/harness || exit\n[ ! -e /tests ] || echo tests"
)
# Harbor's containers run the image's entrypoint, with a command that only waits. Ours also says when it is reached.
_START = """
({{ {entrypoint} sh -c ': > /opt/harness/started; sleep infinity'; : > /opt/harness/ended; }} &> /opt/harness/log &)
until [ -e /opt/harness/started ] || [ $SECONDS -ge {seconds} ]; do
  [ ! -e /opt/harness/ended ] || {{ tail -c 300 /opt/harness/log; exit 1; }}
  sleep 0.1
done"""


class BrokenMachine(BlamelessFault):
    """The task's container does not come up, or lacks what we need, before any work has been done in it."""


def limits_with(limits: Limits, **asked: float | None) -> Limits:
    """The limits, with the task's own in place of those that the user has not set."""
    own = {name: value for name, value in asked.items() if value is not None and name not in limits.model_fields_set}
    return limits.model_copy(update=own)


class Machine:
    """One running container of the task. `open_machine` makes it."""

    def __init__(
        self, runner: AttemptRunner, box: Sandbox, image: ImageInfo, spec: MachineSpec, lifetime: float
    ) -> None:
        self.box, self.settings = box, runner.settings
        self.workdir = spec.workdir or image.workdir or "/"
        self.had_tests = False
        """Whether the image has a /tests of its own."""
        self._runner, self._image, self._spec, self._lifetime = runner, image, spec, lifetime
        self._network, self._hosts = ExitStack(), tuple[str, ...]()
        self._relays: list[RelayHost] = []
        self._was_denied = False

    @property
    def reached(self) -> set[str]:
        return {host for relay in self._relays for host in relay.reached}

    @property
    def refused(self) -> set[str]:
        return {host for relay in self._relays for host in relay.refused | relay.missed}

    @property
    def network_trouble(self) -> str:
        """How its network fell short of what the task asks for. Empty if nothing shows that it did."""
        if self._was_denied:
            return "it asks for a network, and got none"
        return min((host for relay in self._relays for host in relay.missed), default="")

    def user_of(self, phase: Phase) -> str | None:
        return phase.user or self._image.user or None

    def shell(self, env: Mapping[str, str]) -> str:
        """The start of a script, which sets the task's variables and these."""
        values = filled_in({**self._spec.env, **env}, self.settings.pass_env)
        return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in values.items())

    def run(self, script: str, phase: Phase, *, seconds: float, stdin: bytes = b"", merge: bool = True) -> ExecResult:
        """Runs a script in the working folder, as the phase's user and with its variables."""
        text = f"{self.shell(phase.env)}cd {shlex.quote(self.workdir)} || exit\n{script}"
        return self.box.exec(text, timeout=seconds, stdin=stdin, merge=merge, user=self.user_of(phase))

    def place(self, folder: str, files: Mapping[str, File], *, before: str = ":", after: str = ":") -> ExecResult:
        return self.extract(folder, pack(files), before=before, after=after)

    def extract(self, folder: str, archive: bytes, *, before: str = ":", after: str = ":") -> ExecResult:
        """Unpacks a tar archive into a folder as root, between two scripts."""
        script = f"{before} && mkdir -p {shlex.quote(folder)} && tar -xf - -C {shlex.quote(folder)} && {after}"
        return self.box.exec(script, timeout=OWN_SECONDS, stdin=archive)

    def connect(self, hosts: tuple[str, ...]) -> None:
        """From now on it reaches these hosts, and no others."""
        self._was_denied |= bool(hosts) and self.settings.network == "never"
        if self.settings.network != "auto" or hosts == self._hosts:
            return
        self.disconnect()
        if hosts:
            backend, image = self._runner.backend, self._runner.supply.relay_image()
            relay = relayed(backend, image, self.box, (*hosts, NO_STAND_INS), "", lifetime=self._lifetime)
            self._relays.append(self._network.enter_context(relay))
        self._hosts = hosts

    def require_its_network(self) -> None:
        """Raises InfraError if the relay has broken off."""
        if self._hosts:
            self._relays[-1].require_unbroken()

    def disconnect(self) -> None:
        self._network.close()
        self._hosts = ()

    def start(self) -> None:
        files = self._spec.files.files() if self._spec.files else {}
        prepared = self.place(self.workdir, files, after=f"{{ {_PREPARE}; }}")
        if not prepared.ok:
            self.box.require_resources()
            raise BrokenMachine(f"its container cannot be prepared, which takes bash and tar: {prepared.text[-300:]}")
        self.had_tests = prepared.text.rstrip().endswith("tests")
        if self._image.entrypoint or self._spec.health_check:
            self.connect(self._spec.hosts)
        if self._image.entrypoint:
            script = _START.format(entrypoint=shlex.join(self._image.entrypoint), seconds=_ENTRYPOINT_SECONDS)
            started = self.run(script, Phase(), seconds=OWN_SECONDS)
            if not started.ok:
                raise BrokenMachine(f"its image's entrypoint ended: {started.text.strip()}")
        if self._spec.health_check:
            self._await_health(self._spec.health_check)

    def _await_health(self, check: HealthCheck) -> None:
        """Waits as long as the check's retries would take, but asks more often."""
        deadline = time.monotonic() + check.grace_seconds + max(0, check.retries - 1) * check.interval_seconds
        tries = 1
        while not (result := self.run(check.command, Phase(), seconds=check.seconds)).ok:
            if tries >= check.retries and time.monotonic() >= deadline:
                raise BrokenMachine(f"its health check fails: {result.text[-300:].strip()}".removesuffix(": "))
            tries += 1
            time.sleep(min(check.interval_seconds, _LONGEST_PAUSE_SECONDS))


@contextmanager
def open_machine(
    runner: AttemptRunner, image: str, spec: MachineSpec, *, seconds: float, tools: str | None = None
) -> Iterator[Machine]:
    """Starts it, with its services up. `seconds` is how long its phases may take together."""
    limits = limits_with(runner.settings.limits, cpus=spec.cpus, memory_mb=spec.memory_mb, disk_mb=spec.disk_mb)
    found = runner.backend.images.inspect(image)
    if not found:
        raise InfraError(f"the image {image} is gone")
    check = spec.health_check
    waiting = check.grace_seconds + check.retries * (check.interval_seconds + check.seconds) if check else 0
    # Twice over, since it may wait as long for its turn to be verified.
    lifetime = 2 * seconds + waiting + 6 * OWN_SECONDS
    network = runner.settings.network == "always"
    with runner.backend.start(image, limits, lifetime=lifetime, network=network, tools=tools, full_root=True) as box:
        machine = Machine(runner, box, found, spec, lifetime)
        try:
            machine.start()
            yield machine
        finally:
            machine.disconnect()
