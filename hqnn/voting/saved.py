"""`ensemble.json`: the members and the fitted rule that `hqnn predict` applies to new files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemble import Blend, Combiner
from hqnn.errors import UserError
from hqnn.results import trial_dir
from hqnn.results.files import NewerFormatError, read_json, to_json
from hqnn.results.ownership import is_json_with, own_path, write_own

ENSEMBLE_FILE = "ensemble.json"


@dataclass(frozen=True)
class SavedEnsemble:
    """Scores are (members, samples, classes) or (members, samples), in the order of `trial_dirs`."""

    study_dir: Path
    trial_ids: list[str]
    classes: list[Any]
    combiner: Combiner | Blend
    description: str
    seed: int = 0

    @property
    def rule(self) -> str:
        return self.combiner.rule

    @property
    def trial_dirs(self) -> list[Path]:
        return [trial_dir(self.study_dir, trial_id) for trial_id in self.trial_ids]

    def combine(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The ensemble's scores, and for classes the winners, as indexes into `classes`."""
        if isinstance(self.combiner, Blend):
            return self.combiner.predict(scores), None
        return self.combiner.confidences(scores), self.combiner.predict(scores, self.seed)

    def without_idle_members(self) -> "SavedEnsemble":
        """Greedy selection gives most members no weight, and they need not be run."""
        if self.rule != "greedy":
            return self
        used = np.flatnonzero(self.combiner.weights)
        combiner = replace(self.combiner, weights=self.combiner.weights[used])
        return replace(self, trial_ids=[self.trial_ids[index] for index in used], combiner=combiner)

    def save(self) -> Path:
        content = vars(self) | {"combiner": self.combiner.to_dict()}
        del content["study_dir"]  # so that the folder can be moved
        return write_own(self.study_dir / ENSEMBLE_FILE, to_json(content), is_json_with("trial_ids"))


def load_ensemble(path: Path | str) -> SavedEnsemble:
    """The ensemble that `hqnn vote` saved, given the study's folder or the file in it."""
    file = own_path(Path(path) / ENSEMBLE_FILE) if Path(path).is_dir() else Path(path)
    try:
        content = read_json(file)
        combiner = (Combiner if content["classes"] else Blend).from_dict(content.pop("combiner"))
        return SavedEnsemble(file.parent, combiner=combiner, **content)
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error})"
        raise UserError(f"{file} {problem}. `hqnn vote {file.parent}` writes it.") from error
