"""A team's MLflow store, named by `MLFLOW_TRACKING_URI`."""

import os
from pathlib import Path

from hqnn.errors import UserError
from hqnn.results.mlflow.client_process import ClientProcess
from hqnn.wording import without_secrets

_UPLOAD_VARIABLE = "HQNN_MLFLOW_UPLOAD"


class RemoteStore(ClientProcess):
    """One study's experiment."""

    def __init__(self, uri: str, study_dir: Path) -> None:
        super().__init__(uri, study_dir, embedded=False)
        self.address = without_secrets(uri)
        if (upload := os.environ.get(_UPLOAD_VARIABLE) or "no_rows") not in ("no_rows", "all"):
            raise UserError(f"{_UPLOAD_VARIABLE} is {upload!r}; allowed: no_rows, all.")
        self.may_hold_rows = upload == "all"
