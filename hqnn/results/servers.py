"""MLflow's UI and Optuna's dashboard, served on loopback by threads of this process.

With no child process, nothing can outlive it, however it ends.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hqnn.errors import UserError
from hqnn.results.mlflow_embedded import DATABASE_FILE
from hqnn.results.mlflow_run import OFFLINE_ENVIRONMENT

if TYPE_CHECKING:
    from optuna.storages import BaseStorage

LOOPBACK = "127.0.0.1"


def listen(port: int | None, usual: int, option: str) -> socket.socket:
    """Claim `port`; with None, the usual port if it is free and else any free one."""
    try:
        return socket.create_server((LOOPBACK, usual if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return socket.create_server((LOOPBACK, 0))
        raise UserError(f"{option} {port}: {error}. Choose another port, or 0 for any free one.") from error


def address(listener: socket.socket) -> str:
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}"


def mlflow_app(output_dir: Path) -> Any:
    """The app that `mlflow server` runs. Changes the working folder: a database URL cannot hold any path."""
    os.chdir(output_dir)
    os.environ.update(OFFLINE_ENVIRONMENT, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    from mlflow.server import constants

    database = f"sqlite:///{DATABASE_FILE}"
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = (
        database
    )
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (Path.cwd() / "mlruns").as_uri()
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    from mlflow.server.fastapi_app import app

    return app


def optuna_app(storage: "BaseStorage") -> Any:
    import optuna_dashboard
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from uvicorn.middleware.wsgi import WSGIMiddleware

    # Like MLflow, answer only to local names, so that a web page cannot reach it under a name of its own.
    app: Any = WSGIMiddleware(optuna_dashboard.wsgi(storage))
    return TrustedHostMiddleware(app, [LOOPBACK, "localhost"])


@contextmanager
def serving(app: Any, listener: socket.socket) -> Iterator[None]:
    """Serve an ASGI app, which answers by the time this is entered."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise UserError(f"The server at {address(listener)} did not start.")
            time.sleep(0.02)
        yield
    finally:
        server.should_exit = True
        thread.join(5)
