"""Runs a command until it ends or standard input does, and then kills the whole process group.

    python tether.py COMMAND...

Start it as the leader of a new group, with a pipe as its input. The system closes that pipe however its
holder ends, `kill -9` included.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable


def _kill_group_after(wait: Callable[[], object]) -> None:
    try:
        wait()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_kill_group_after, args=(child.wait,)).start()
    _kill_group_after(sys.stdin.buffer.read)
