"""MLflow's UI and Optuna's dashboard, served on loopback by threads of this process.

With no child process, nothing can outlive it, however it ends.
"""

import logging
import os
import socket
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import Forbidden
from werkzeug.sansio.utils import host_is_trusted
from werkzeug.serving import make_server

from hqnn.errors import UserError
from hqnn.results.mlflow.embedded import DATABASE_FILE
from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT

if TYPE_CHECKING:
    from optuna.storages import BaseStorage

LOOPBACK = "127.0.0.1"

# On a first visit MLflow opens its assistant, and its pages for language-model traces, which show no runs.
_OPEN_ON_RUNS = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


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


def mlflow_app(output_dir: Path) -> WSGIApplication:
    """MLflow's tracking app, without the assistant and gateway that `mlflow server` adds.

    Changes the working folder, because a database URL cannot hold every path.
    """
    os.chdir(output_dir)
    database = f"sqlite:///{DATABASE_FILE}"
    # How `mlflow server` tells its workers where the stores are. MLflow reads them on import.
    os.environ.update(
        OFFLINE_ENVIRONMENT,
        _MLFLOW_SERVER_FILE_STORE=database,
        _MLFLOW_SERVER_REGISTRY_STORE=database,
        _MLFLOW_SERVER_ARTIFACT_ROOT=(Path.cwd() / "mlruns").as_uri(),
    )
    from flask import request
    from mlflow.server import app

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    # The UI first asks for each artifact as a cloud store would serve it, and MLflow logs its own refusal.
    logging.getLogger("mlflow.server.handlers").addFilter(lambda entry: "Presigned" not in entry.getMessage())
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")
    index = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")
    app.before_request(
        lambda: index.replace("</head>", f"{_OPEN_ON_RUNS}</head>") if request.path == "/" else None
    )
    return app


def optuna_app(storage: "BaseStorage") -> WSGIApplication:
    import optuna_dashboard

    return optuna_dashboard.wsgi(storage)


@contextmanager
def serving(app: WSGIApplication, listener: socket.socket) -> Iterator[None]:
    def for_local_names(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # Otherwise a web page could reach the server under a name of its own.
        trusted = host_is_trusted(environ.get("HTTP_HOST"), [LOOPBACK, "localhost"])
        return app(environ, start_response) if trusted else Forbidden()(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server(LOOPBACK, 0, for_local_names, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
