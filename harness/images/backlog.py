"""The images that a run still lacks, and which of them is to be fetched next."""

from collections import deque

from harness.images.budget import ImageState
from harness.images.fetcher import ImageFetcher
from harness.images.quota import QuotaGate
from harness.images.stage import SupplyStage


class Backlog:
    """Orders the missing images, and counts them for the display of progress. The supply holds the lock and acts."""

    def __init__(self, fetcher: ImageFetcher) -> None:
        self._fetcher = fetcher
        self.needed: set[ImageState] = set()
        """Those that a thread is waiting for."""
        self._ahead: deque[ImageState] = deque()
        """Those that later trials will need, in order."""
        self._behind_gate: dict[QuotaGate, list[ImageState]] = {}
        """Taken out of `_ahead` while their registry's quota is spent."""
        self._to_come: set[ImageState] = set()
        self._under_way: set[ImageState] = set()
        self._arrived = 0

    @property
    def queued(self) -> int:
        """How many wait for their fetch, not counting those that were put aside for a quota."""
        return len(self.needed) + len(self._ahead)

    @property
    def awaits_quota(self) -> bool:
        return bool(self._behind_gate)

    def want(self, state: ImageState) -> None:
        """A later trial will need the image."""
        state.wanted_ahead = True
        self._ahead.append(state)
        self._to_come.add(state)

    def need(self, state: ImageState) -> None:
        """A thread waits for the image."""
        self.needed.add(state)
        self._to_come.add(state)

    def drop(self, state: ImageState) -> None:
        """No trial is left to need the image."""
        self._to_come.discard(state)

    def put_back(self, state: ImageState) -> None:
        """A quota refused the image's pull. It is the first to be tried again."""
        state.wanted_ahead = True
        self._ahead.appendleft(state)

    def begin(self, state: ImageState) -> None:
        """The image's fetch begins."""
        state.wanted_ahead = False
        self.needed.discard(state)
        self._under_way.add(state)

    def end(self, state: ImageState) -> None:
        """The image's fetch is over, for good unless it was put back."""
        self._under_way.discard(state)
        if not state.wanted_ahead:
            self._to_come.discard(state)
            self._arrived += not state.failure

    def next_needed(self) -> ImageState | None:
        """The most pressing that a thread waits for, and that no quota holds up."""
        free = (state for state in self.needed if not self.closed_gate(state))
        return min(free, key=lambda state: state.order, default=None)

    def next_ahead(self) -> ImageState | None:
        """The first that a later trial still wants, and that no quota holds up. Those before it leave the queue."""
        for opened in [gate for gate in self._behind_gate if not gate.is_closed]:
            self._ahead.extendleft(sorted(self._behind_gate.pop(opened), key=lambda state: -state.order))
        while self._ahead:
            state = self._ahead[0]
            if state.wanted_ahead and state.trials:
                gate = self.closed_gate(state)
                if not gate:
                    return state
                self._behind_gate.setdefault(gate, []).append(state)
            self._ahead.popleft()
        return None

    def closed_gate(self, state: ImageState) -> QuotaGate | None:
        """The gate that keeps the image from being pulled now, if any."""
        if state.is_built:
            return None
        gate = self._fetcher.gate(state.name)
        return gate if gate.is_closed else None

    def stage(self) -> SupplyStage:
        if not self._to_come:
            return SupplyStage(arrived=self._arrived)
        gates = self._fetcher.gates
        building = sum(state.is_built for state in self._under_way)
        return SupplyStage(
            building=building,
            pulling=len(self._under_way) - building,
            to_come=len(self._to_come),
            arrived=self._arrived,
            is_rationed=any(gate.is_short for gate in gates),
            wait=next(filter(None, (gate.wait for gate in gates)), None),
        )
