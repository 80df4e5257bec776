"""The fingerprint of hqnn itself: its source and libraries, as far as they can decide a trial's result."""

import hashlib
import re
from functools import cache
from importlib import metadata
from pathlib import Path

from hqnn.config import TrialConfig
from hqnn.digest import digest

# Modules and packages are listed by exclusion, so that a new one counts.
CANNOT_DECIDE = {
    *(f"hqnn.{name}" for name in ("__main__", "cli", "sweep", "report", "voting", "analysis", "results")),
    *(
        f"hqnn.{name}"
        for name in ("conf", "prediction", "export", "estimator", "errors", "wording", "machine", "startup")
    ),
    *(
        f"ensemble.{name}"
        for name in ("__init__", "diagnostics", "learned", "rules", "statistics", "tally", "values")
    ),
}
ONLY_CIRCUITS = {
    *(f"hqnn.{name}" for name in ("engine", "backends", "tracing", "circuits")),
    *(f"hqnn.models.{name}" for name in ("layer", "quantum", "weights")),
}
_LIBRARIES = ("numpy", "torch", "scikit-learn", "pillow")
_CIRCUIT_LIBRARIES = ("numba", "scipy", "pennylane", "pennylane-lightning")  # Qiskit is in `calibration`

# Parsing would take ten times as long. Strings are matched so that a # inside one is kept.
_TOKENS = re.compile(
    rb'''
    \n\ *"""(?s:.*?)"""(?=\ *\n)
    | \#.*
    | ("""(?s:.*?)""" | \'\'\'(?s:.*?)\'\'\' | "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+')
    ''',
    re.VERBOSE,
)


def without_remarks(source: bytes) -> bytes:
    """`source` without comments, docstrings and blank lines."""
    code = b"".join(filter(None, _TOKENS.split(b"\n" + source.replace(b"\r\n", b"\n"))))
    return b"\n".join(filter(None, map(bytes.rstrip, code.split(b"\n"))))


def _module_digests(folder: Path, package: str) -> dict[str, str]:
    digests = {}
    for path in folder.iterdir():
        if not path.stem.isidentifier() or (name := f"{package}.{path.stem}") in CANNOT_DECIDE:
            continue
        if path.suffix == ".py":
            digests[name] = hashlib.sha256(without_remarks(path.read_bytes())).hexdigest()
        elif path.name != "__pycache__" and path.is_dir():
            digests |= _module_digests(path, name)
    return digests


# Read on import: an update on disk does not change what this process runs.
_ROOT = Path(__file__).parents[2]
MODULES = _module_digests(_ROOT / "hqnn", "hqnn") | _module_digests(_ROOT / "ensemble", "ensemble")


def hqnn_fingerprint(config: TrialConfig) -> str:
    """The engine trains networks too, so only scikit-learn's models do without it."""
    return _fingerprint(config.has_circuit or config.model.descends)


@cache
def _fingerprint(has_circuits: bool) -> str:
    skipped = () if has_circuits else tuple(f"{name}." for name in ONLY_CIRCUITS)
    modules = {name: code for name, code in MODULES.items() if not f"{name}.".startswith(skipped)}
    libraries = _LIBRARIES + (_CIRCUIT_LIBRARIES if has_circuits else ())
    return digest([modules, {name: metadata.version(name).split(".")[:2] for name in libraries}])
