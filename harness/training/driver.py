"""The driver of a grader, which has no plan and no end."""

import traceback
from collections.abc import Iterable, Mapping, Sequence

from harness.errors import InfraError
from harness.logs import Logger
from harness.runs.driver import Driver
from harness.runs.pools.dispatch import OpenTrial
from harness.runs.pools.pool import Node
from harness.tasks.task import Task

_log = Logger(__name__)


class LongLivedDriver(Driver):
    """A driver that nothing stops: it goes on after a trial that raised, and its nodes may come and go."""

    def check_nodes(self) -> None:
        """Drops the nodes whose engine is down."""
        for node in self._pool.nodes:
            try:
                node.check()
            except InfraError as error:
                self._lose(node, None, error)

    def add_nodes(self) -> None:
        """Takes on the machines that have come, or have come back."""
        for node in self._pool.find_nodes():
            with self._changed:
                self._pool.nodes = [*self._pool.nodes, node]
                self._dispatcher.add_node(node.name)
                self._start_threads()

    def _announce(self, tasks: Sequence[Task]) -> Mapping[str, Iterable[str]]:
        """Asks no engine, so that `submit` never waits for one."""
        return {}

    def _work(self, node: Node) -> None:
        while taken := self._dispatcher.take(node.name, may_fetch=True):
            try:
                if isinstance(taken, Task):
                    self._fetch(node, taken)
                else:
                    self._run(node, taken)
            except BaseException as fault:  # noqa: BLE001 - it costs one reward, and no thread
                _log.warning("a trial raised: %s", "".join(traceback.format_exception(fault)))
                if isinstance(taken, OpenTrial):
                    self._give_up(taken, f"{type(fault).__name__}: {fault}")
