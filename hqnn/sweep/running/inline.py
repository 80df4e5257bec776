"""A worker that is the caller's own process, so that a debugger and a notebook's functions work."""

import bdb
from collections.abc import Callable
from typing import Any

from hqnn.sweep.running.messages import Call, Calls, Decision, Failed, Scores
from hqnn.sweep.running.workers import Worker


class InlineWorker(Worker):
    """A call has ended when `send` returns, so its epochs go to `on_epochs` as they come.

    `errors` are the exceptions that calls raised, for a debugger to go back to.
    """

    answers_at_once = True
    seconds_at_once = 0.0

    def __init__(self) -> None:
        from hqnn.sweep.running.requests import Requests

        self.on_epochs: Callable[[Scores], None] = lambda _: None
        self.errors: list[BaseException] = []
        self._requests = Requests(self._report)
        self._replies: list[Any] = []
        self._decision = Decision("", None)

    def _report(self, scores: Scores, waits: bool) -> int | None:
        self.on_epochs(scores)
        return self._decision.prune_after if waits else None

    def send(self, message: Calls | Decision) -> None:
        if isinstance(message, Decision):
            self._decision = message
            return
        (call,) = message
        try:
            self._replies.append(self._requests.answer(call))
        except Exception as error:
            if isinstance(error, bdb.BdbQuit) or isinstance(error.__cause__, bdb.BdbQuit):
                raise KeyboardInterrupt from None
            self.errors.append(error)
            self._replies.append(Failed.by(error))

    def receive(self) -> list[Any]:
        replies, self._replies = self._replies, []
        return replies

    def ask(self, method: str, *arguments: Any) -> Any:
        return self._requests.answer(Call(method, arguments)).value

    def close(self) -> None:
        pass
