"""One process imports torch and PennyLane, and every worker is a fork of it.

So the imports are paid once, while the parent loads Hydra, Optuna and MLflow, and a worker that dies is
replaced in milliseconds. The parent is never forked: it has threads, and may be a notebook. Unlike
multiprocessing's fork server, this one does not run the user's script again.

Server and workers have a pipe from the parent as their standard input, and end when it closes, however
the parent ended.
"""

import atexit
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle

from hqnn.startup import preload_training

# Thread pools do not survive a fork, and results must not depend on their size.
# Each trial is told how many threads its kernels may use.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_REQUESTS = "hqnn.sweep.running.requests"
_CIRCUITS = "preload circuits"


class ForkServer:
    """The parent's end. Creating it returns at once; the first `fork` waits for the imports."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._control, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=_lifeline(),
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD,
                process_group=0,  # Ctrl-C is the parent's to handle
            )
        atexit.register(self.stop)

    def preload_circuits(self) -> None:
        """Have PennyLane and Numba imported too."""
        with self._lock, suppress(OSError):
            self._control.send(_CIRCUITS)

    def fork(self) -> tuple[int, Connection]:
        """Start a worker with our present folder, environment and import path."""
        ours, theirs = Pipe()
        with theirs, self._lock:
            try:
                self._control.send((os.getcwd(), os.environ | _ONE_THREAD, sys.path))  # noqa: PTH109
                send_handle(self._control, theirs.fileno(), self.process.pid)
                return self._control.recv(), ours
            except BaseException:  # an unread reply would answer the next request
                self.stop()
                raise

    def reap(self, pid: int) -> int | None:
        """Kill a worker if it still runs, and return its exit status: None if the server has died."""
        with self._lock:
            try:
                self._control.send(pid)
                return self._control.recv()
            except (EOFError, OSError):
                return None
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


_servers: list[ForkServer] = []


def fork_server() -> ForkServer:
    """This process's server, started if there is none. It stays, so a notebook pays the imports once."""
    if not _servers or _servers[0].process.poll() is not None:
        _servers[:] = [ForkServer()]
    return _servers[0]


@cache
def _lifeline() -> int:
    """The reading end of a pipe that this process holds open and never writes to."""
    return os.pipe()[0]


def _exit_with_parent(*unless: int) -> None:
    if 0 in select.select([0, *unless], [], [])[0]:
        os._exit(1)


def _preload(has_circuits: bool) -> None:
    released, release = os.pipe()
    watcher = threading.Thread(target=_exit_with_parent, args=[released], daemon=True)
    watcher.start()
    preload_training(has_circuits)
    os.close(release)
    watcher.join()
    os.close(released)


def _serve(control: Connection) -> None:
    while True:
        request = control.recv()
        if request == _CIRCUITS:
            _preload(has_circuits=True)
            continue
        if isinstance(request, int):
            os.kill(request, signal.SIGKILL)  # not reaped yet, so the id is still this worker's
            control.send(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]))
            continue
        with Connection(recv_handle(control)) as connection:
            if pid := os.fork():
                control.send(pid)
            else:
                control.close()
                _work(connection, *request)


def _work(connection: Connection, folder: str, environment: dict[str, str], import_path: list[str]) -> None:
    try:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        sys.path[:] = import_path
        import_module(_REQUESTS).serve(connection)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _preload(has_circuits=False)
    import_module(_REQUESTS)
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
