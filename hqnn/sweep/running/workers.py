"""Workers on this machine, and what the dispatcher needs of any worker."""

import signal
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from hqnn.errors import UserError
from hqnn.sweep.running.forks import fork_server
from hqnn.sweep.running.messages import Call, Calls, Decision, Failed, Returned


class Worker(ABC):
    """Takes calls when it has none, and ends each with `Returned` or `Failed`, or all with `Lost`."""

    is_ready = True
    answers_at_once = False
    seconds_at_once = 0.3  # of work that it is given in one message

    @abstractmethod
    def send(self, message: Calls | Decision) -> None: ...

    @abstractmethod
    def receive(self) -> list[Any]:
        """The messages that have arrived. Does not wait."""

    @abstractmethod
    def close(self) -> None: ...


class LocalWorker(Worker):
    """A forked process. If it dies or overruns, that call fails and another process takes the rest."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        try:
            self._fork()
        except (EOFError, ConnectionError):  # the server was killed, and another may do better
            try:
                self._fork()
            except (EOFError, ConnectionError):
                raise UserError("Workers cannot start: importing torch and PennyLane failed.") from None
        self._calls: Calls = ()

    def _fork(self) -> None:
        self._server = fork_server()
        self.pid, self.connection = self._server.fork()

    def send(self, message: Calls | Decision) -> None:
        if isinstance(message, tuple):
            self.receive()  # replaces a process that died while idle
            self._calls, self._started = message, time.monotonic()
        with suppress(OSError):  # `receive` reports a death
            self.connection.send(message)

    def receive(self) -> list[Any]:
        messages = []
        try:
            while self.connection.poll():
                messages.append(self.connection.recv())
                if isinstance(messages[-1], Returned | Failed):
                    self._calls, self._started = self._calls[1:], time.monotonic()
        except (EOFError, OSError):
            return messages + self._replace()
        limit = self._calls[0].time_limit if self._calls else None
        if limit is not None and time.monotonic() - self._started > limit:
            messages += self._replace(f"exceeded its time limit of {limit:g} s (hydra.sweeper.trial_timeout)")
        return messages

    def _replace(self, reason: str | None = None) -> list[Failed]:
        calls, status = self._calls, self._end()
        self._start()
        if calls[1:]:
            self._calls, self._started = calls[1:], time.monotonic()
            with suppress(OSError):
                self.connection.send(self._calls)
        return [Failed(reason or _describe_death(status))] if calls else []

    def ask(self, method: str, *arguments: Any) -> Any:
        """Make a call and wait for its value."""
        self.send((Call(method, arguments),))
        while not (messages := self.receive()):
            self.connection.poll(None)
        if isinstance(reply := messages[-1], Failed):
            raise reply.refusal or UserError(f"Checking the trials failed: {reply.traceback or reply.reason}")
        return reply.value

    def _end(self) -> int | None:
        self.connection.close()
        return self._server.reap(self.pid)

    def close(self) -> None:
        if not self.connection.closed:
            self._end()


def _describe_death(status: int | None) -> str:
    if status is None:
        return "its worker died"
    if status == -signal.SIGKILL:
        return "its worker was killed (SIGKILL), as the system does when memory runs out"
    if status < 0:
        return f"its worker died of signal {-status} ({signal.strsignal(-status)})"
    return f"its worker exited with status {status}"


def wait_for_any(workers: list[Worker], seconds: float = 0.05) -> None:
    """Return when a local worker has a message, or after `seconds`, for time limits and cluster jobs."""
    if not all(worker.answers_at_once for worker in workers):
        wait([worker.connection for worker in workers if isinstance(worker, LocalWorker)], seconds)
