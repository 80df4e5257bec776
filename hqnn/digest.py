"""The short content hash that names trials, searches and calibrations. Stored studies depend on it."""

import hashlib
import json
from typing import Any


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()[:16]
