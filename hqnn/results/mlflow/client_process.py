"""MLflow's client, kept in a child process.

It takes its settings from the environment, and importing it sets up logging. Neither may happen to a
program that calls hqnn. The child ends when its standard input does, so it never outlives us.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT, RunContent, StoreUnavailableError
from hqnn.wording import without_secrets

# By default the client retries for minutes, and a repeated request can create a run twice.
_CLIENT_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


class ClientProcess:
    """Has the methods of `ClientStore`, and starts its process on the first call."""

    def __init__(self, uri: str, study_dir: Path, embedded: bool) -> None:
        self._store = (uri, study_dir, embedded)
        self._child: subprocess.Popen[bytes] | None = None

    def revisions(self) -> dict[str, str]:
        return self._call("revisions")

    def put(self, runs: Iterable[RunContent]) -> None:
        for run in runs:
            self._call("put", run)

    def remove(self, keys: Iterable[str]) -> None:
        self._call("remove", list(keys))

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(BrokenPipeError), child:
                child.kill()

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            child = self._child = self._child or self._start()
            assert child.stdin and child.stdout
            pickle.dump((self._store, method, arguments), child.stdin)
            child.stdin.flush()
            failure, answer = pickle.load(child.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self.close()
            raise StoreUnavailableError(f"the process of MLflow's client ended ({error})") from error
        if failure is not None:
            raise StoreUnavailableError(failure)
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        _, study_dir, embedded = self._store
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            cwd=study_dir.parent if embedded else None,
            env=_CLIENT_DEFAULTS | dict(os.environ) | OFFLINE_ENVIRONMENT | this_hqnn(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,  # after Ctrl-C it still logs the trials that have finished
        )


def this_hqnn() -> dict[str, str]:
    """The environment in which a child imports the hqnn that is running, installed or not."""
    folders = [str(Path(__file__).parents[3]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(folders)}


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the client prints
    store = None
    answer: tuple[str | None, object]
    while True:
        try:
            settings, method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            from hqnn.results.mlflow.client import ClientStore

            store = store or ClientStore(*settings)
            answer = None, getattr(store, method)(*arguments)
        except Exception as error:  # each kind of tracking and artifact store raises its own
            store = None  # what reached the server is unknown, so the next attempt asks it afresh
            answer = without_secrets(str(error))[:300], None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
