"""Whose run it is on a team's server: the account, the machine and the study folder that it came from."""

import getpass
import json
import os
import socket
from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    user: str
    host: str
    folder: str

    @classmethod
    def of(cls, study_dir: Path) -> "Origin":
        try:
            user = os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
        except (KeyError, OSError):  # a container's account may have no name
            user = str(os.getuid())
        return cls(user, socket.gethostname(), str(study_dir))

    @property
    def tag(self) -> str:
        return json.dumps(self)

    def succeeds(self, tag: str | None) -> bool:
        """Whether a trial logged from `tag` and now found here has moved, rather than been copied.

        hqnn 0.1.0 recorded no origin. A cluster's folder is the same from each of its machines.
        """
        if tag is None:
            return True
        try:
            user, _, folder = json.loads(tag)
            return user == self.user and (folder == self.folder or not Path(folder).exists())
        except (ValueError, TypeError):
            return False
