"""The backend that a trial's config describes."""

from pathlib import Path

from hqnn.backends.interface import Backend
from hqnn.backends.registry import get_backend
from hqnn.config.backend import BackendConfig


def make_backend(
    config: BackendConfig, study_dir: Path | None = None, payer: dict[str, str] | None = None
) -> Backend:
    """Hardware jobs are recorded in `study_dir`, each marked with `payer`, the settings of a trial."""
    options = config.options()
    if config.is_hardware and study_dir is not None:
        from hqnn.backends.ibm.ledger import jobs_dir

        options |= {"jobs_dir": jobs_dir(study_dir), "payer": payer}
    return get_backend(config.name, **options)
