"""`mlflow server` for an output folder, in child processes that end with this one."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hqnn.errors import UserError
from hqnn.results import tether
from hqnn.results.mlflow import database, server_hooks
from hqnn.results.mlflow.artifacts import ARTIFACTS_FOLDER
from hqnn.results.mlflow.client_process import this_hqnn
from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT, StoreUnavailableError
from hqnn.results.servers import LOOPBACK

_FEATURES_OFF = {"MLFLOW_ENABLE_AI_GATEWAY": "false", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
_LOG_FILE = "server.log"


class MlflowServer:
    def __init__(self, process: subprocess.Popen[bytes], scratch: Path) -> None:
        self._process = process
        self._scratch = scratch

    def wait_until_ready(self) -> None:
        while not (self._scratch / server_hooks.READY_FILE).exists():
            if self._process.poll() is not None:
                raise self._failure()
            time.sleep(0.05)

    def watch(self) -> None:
        """Wait for as long as it serves, and raise if it stops."""
        self._process.wait()
        raise self._failure()

    def _failure(self) -> UserError:
        log = (self._scratch / _LOG_FILE).read_text(errors="replace")
        reasons = re.findall(r"(?:Error:|Exception:|\[ERROR\]) (.+)", log) or ["it gave no reason"]
        return UserError(f"MLflow's server stopped: {reasons[-1]}")


def _check_database(path: Path) -> None:
    """The server would migrate another schema in place, with no backup."""
    try:
        with database.explaining(), database.connect(path) as db:
            if database.schema_revision(db) != database.installed_revision():
                raise StoreUnavailableError("its schema is not that of the installed MLflow")
    except StoreUnavailableError as error:
        raise UserError(f"Cannot serve {path}: {error}.") from error


@contextmanager
def mlflow_server(output_dir: Path, port: int) -> Iterator[MlflowServer]:
    _check_database(output_dir / database.DATABASE_FILE)
    options = {
        "--backend-store-uri": f"sqlite:///output/{database.DATABASE_FILE}",
        "--default-artifact-root": (output_dir / ARTIFACTS_FOLDER).as_uri(),
        "--host": LOOPBACK,
        "--port": port,
        "--workers": 1,
        # Under gunicorn it serves the tracking app alone, without the assistant's and the gateway's routes.
        "--gunicorn-opts": f"--config python:{server_hooks.__name__}",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [f"{option}={value}" for option, value in options.items()]
    # Settings that were meant for another server must not open this one up.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "GUNICORN_"))}
    # A database URL cannot hold every path, and Python would import from the folder that it runs in.
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, _LOG_FILE).open("wb") as log:
        Path(scratch, "output").symlink_to(output_dir)
        with subprocess.Popen(
            [sys.executable, "-I", tether.__file__, *command],
            cwd=scratch,
            env=inherited | OFFLINE_ENVIRONMENT | _FEATURES_OFF | this_hqnn(),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process:
            try:
                yield MlflowServer(process, Path(scratch))
            finally:
                with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of an ended group
                    os.killpg(process.pid, signal.SIGKILL)
