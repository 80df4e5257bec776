"""Results over many trials, such as a vote. Each is kept in `<study>/mlflow/`, to be logged like a trial."""

import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hqnn.digest import digest
from hqnn.results.files import read_json, replace_file, replacing, to_json, writing
from hqnn.results.mlflow.artifacts import stays_inside
from hqnn.results.mlflow.run import SUMMARY_PREFIX, RunContent

_FOLDER = "mlflow"
# hqnn 0.1.0 kept no list, and its only summary was the vote.
_FILES_OF_0_1_0 = ("vote.csv", "vote.json", "ensemble.json")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError)


def store_summary(
    study_dir: Path,
    name: str,
    params: Mapping[str, object],
    curves: Mapping[str, Mapping[int, float]],
    files: Iterable[Path],
) -> RunContent:
    path, sources = study_dir / _FOLDER / f"{name}.json", {file.name: file for file in files}
    earlier = None
    with suppress(*_DAMAGE):
        earlier = _read(path)
    # The earlier one's parameters are named too, so that the store takes back those that have gone.
    texts = dict.fromkeys(earlier.params if earlier else ()) | {
        key: str(value) for key, value in params.items() if value is not None
    }
    with writing(path):
        content = {
            "params": texts,
            "curves": {metric: list(curve.items()) for metric, curve in curves.items()},
            "files": {file_name: digest(file.read_bytes()) for file_name, file in sources.items()},
        }
        for file_name in earlier.files.keys() - sources.keys() if earlier else ():
            (path.with_suffix("") / file_name).unlink(missing_ok=True)
    for file_name, file in sources.items():
        with replacing(path.with_suffix("") / file_name) as partial:
            shutil.copyfile(file, partial)
    # The same result again is the same run.
    if not earlier or path.read_text(encoding="utf-8") != to_json({"time": earlier.finished, **content}):
        replace_file(path, to_json({"time": time.time(), **content}))
    return _read(path)


def stored_summaries(study_dir: Path) -> Iterator[RunContent]:
    for path in (study_dir / _FOLDER).glob("*.json"):
        with suppress(*_DAMAGE):  # logging it again mends a damaged one
            yield _read(path)


def _read(path: Path) -> RunContent:
    stored, folder = read_json(path), path.with_suffix("")
    names = filter(stays_inside, stored.get("files", _FILES_OF_0_1_0))
    return RunContent(
        key=f"{SUMMARY_PREFIX}{path.stem}",
        revision=repr(stored["time"]),
        name=path.stem,
        status="FINISHED",
        started=stored["time"],
        finished=stored["time"],
        params=stored["params"],
        curves={metric: dict(points) for metric, points in stored["curves"].items()},
        tags={},
        files={name: folder / name for name in names if (folder / name).is_file()},
    )
