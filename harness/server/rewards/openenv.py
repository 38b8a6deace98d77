"""OpenEnv's protocol: one WebSocket holds one environment, and gets one answer to each message."""

import asyncio
import json
import random
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from harness.errors import InfraError, InputError
from harness.server.rewards.messages import Action, EpisodeState, Reset, StepObservation, read_as, read_json
from harness.server.rewards.service import RewardService
from harness.threads import in_thread
from harness.training.environment import TaskEnvironment
from harness.training.grade import Grade

_MAX_UNANSWERED = 8
_NO_EPISODE = "this connection has no episode: its session expired or was cut, or there was no reset"

Reply = dict[str, Any]


class OpenEnvSession:
    """One client's episodes. `task_ids` are those that a reset may choose at random."""

    def __init__(self, service: RewardService, task_ids: Sequence[str]) -> None:
        self._service, self._task_ids = service, task_ids
        self._environment: TaskEnvironment | None = None
        self._state = EpisodeState()

    async def serve(self, socket: WebSocket) -> None:
        """Returns once the client has left or has been idle for too long, and its box is gone."""
        await socket.accept()
        inbox: asyncio.Queue[object] = asyncio.Queue(_MAX_UNANSWERED)
        # Side by side, so that a hang-up is seen in the middle of a command.
        sides = [asyncio.create_task(self._listen(socket, inbox)), asyncio.create_task(self._reply(socket, inbox))]
        try:
            ended, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for side in sides:
                side.cancel()
            await self._end_episode()
        with suppress(WebSocketDisconnect, RuntimeError):  # it may be closed already
            await socket.close()
        for side in ended:
            side.result()

    async def _listen(self, socket: WebSocket, inbox: asyncio.Queue[object]) -> None:
        """Queues the client's messages, until it leaves or sends too many ahead."""
        while True:
            event = await socket.receive()
            if event["type"] != "websocket.receive" or inbox.full():
                return
            try:
                message = read_json(event.get("text") or event.get("bytes") or "")
            except InputError as error:
                message = error
            if isinstance(message, dict) and message.get("type") == "close":
                return
            inbox.put_nowait(message)

    async def _reply(self, socket: WebSocket, inbox: asyncio.Queue[object]) -> None:
        idle = self._service.limits.idle_seconds
        try:
            while True:
                reply = await self._answer(await asyncio.wait_for(inbox.get(), idle))
                await asyncio.wait_for(socket.send_text(json.dumps(reply)), idle)
        except TimeoutError:
            self._service.totals.expired += 1
        except (WebSocketDisconnect, RuntimeError):
            if WebSocketState.DISCONNECTED not in (socket.client_state, socket.application_state):
                raise

    async def _answer(self, message: object) -> Reply:
        if isinstance(message, InputError):
            return _error("INVALID_JSON", str(message))
        fields = message if isinstance(message, dict) else {}
        kind, data = fields.get("type"), fields.get("data", {})
        try:
            if kind == "reset":
                return await self._reset(read_as(Reset, data, "reset"))
            if kind == "step":
                return await self._step(read_as(Action, data, "step"))
        except InputError as error:
            return _error("VALIDATION_ERROR", str(error))
        except InfraError:
            assert self._environment
            return await self._finish(await self._environment.grade_async())
        if kind == "state":
            return {"type": "state", "data": self._state.model_dump()}
        return _error("UNKNOWN_TYPE", 'the "type" of a message is reset, step, state or close')

    async def _reset(self, reset: Reset) -> Reply:
        name = reset.instance_id
        if name is None:
            name = random.Random(reset.seed).choice(self._task_ids)
        environment = self._service.grader.environment(name)
        await self._end_episode()
        self._environment = environment
        self._state = EpisodeState(episode_id=reset.episode_id or uuid.uuid4().hex, instance_id=name)
        await environment.__aenter__()
        return _observed(StepObservation(instance_id=name, output=environment.statement, workdir=environment.workdir))

    async def _step(self, action: Action) -> Reply:
        environment, name = self._environment, self._state.instance_id
        if not name:
            # The client connects again without a word, so this may be the middle of a rollout, which must be masked.
            return _observed(StepObservation(cause=_NO_EPISODE), done=True)
        if not environment:
            return _error("SESSION_ERROR", "the episode is over: reset first")
        self._state.step_count += 1
        if action.command is None:
            return await self._finish(await environment.grade_async())
        result = await environment.run_async(action.command, timeout=action.timeout)
        seen = StepObservation(
            instance_id=name,
            output=result.output,
            exit_code=result.exit_code,
            timed_out=result.exit_code is None,
            workdir=environment.workdir,
        )
        return _observed(seen)

    async def _finish(self, grade: Grade) -> Reply:
        await self._end_episode()
        answer = self._service.answer(grade)
        seen = StepObservation(instance_id=answer.instance_id, cause=answer.cause)
        return _observed(seen, done=True, reward=answer.reward, metadata=answer.model_dump(mode="json"))

    async def _end_episode(self) -> None:
        environment, self._environment = self._environment, None
        if environment:
            await asyncio.wrap_future(in_thread(environment.close))


def _observed(
    seen: StepObservation, *, done: bool = False, reward: int | None = None, metadata: Reply | None = None
) -> Reply:
    data = {"observation": seen.model_dump(), "reward": reward, "done": done, "metadata": metadata or {}}
    return {"type": "observation", "data": data}


def _error(code: str, message: str) -> Reply:
    return {"type": "error", "data": {"message": message[:1000], "code": code}}
