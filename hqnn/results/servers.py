"""Ports on loopback for `hqnn ui`, and Optuna's dashboard, which a thread of this process serves."""

import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import Forbidden
from werkzeug.sansio.utils import host_is_trusted
from werkzeug.serving import make_server

from hqnn.errors import UserError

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


def is_local_name(host: str | None) -> bool:
    """Under any other name, it may be a web page that has pointed its own domain at this machine."""
    return host_is_trusted(host, [LOOPBACK, "localhost"])


def optuna_app(storage: "BaseStorage") -> WSGIApplication:
    import optuna_dashboard

    return optuna_dashboard.wsgi(storage)


@contextmanager
def serving(app: WSGIApplication, listener: socket.socket) -> Iterator[None]:
    def for_local_names(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        trusted = is_local_name(environ.get("HTTP_HOST"))
        return app(environ, start_response) if trusted else Forbidden()(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server(LOOPBACK, 0, for_local_names, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
