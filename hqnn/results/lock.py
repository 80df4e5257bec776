"""One sweep at a time writes a study. The system frees the lock however its holder ends."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from hqnn.results.files import writing


def study_lock(study_dir: Path) -> BaseFileLock:
    return FileLock(study_dir / ".lock")


def try_acquire(lock: BaseFileLock) -> bool:
    with writing(Path(lock.lock_file).parent):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return False
    return True
