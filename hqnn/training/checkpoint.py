"""A trial's state between two epochs, from which it goes on exactly as if never stopped."""

import json
import time
from pathlib import Path

from safetensors import SafetensorError
from torch import Tensor, from_numpy

from hqnn.config.user_files import UserFiles
from hqnn.results.files import remove_file, replacing
from hqnn.training.fingerprint import changed_files
from hqnn.training.loop import Progress, Trainer
from hqnn.training.own_state import OwnState
from hqnn.training.tensor_files import read_tensors, tensor_bytes

# Epochs that are quicker than this are cheaper to repeat than to save.
MIN_SECONDS_BETWEEN_SAVES = 0.1

_COUNTS = ("epochs", "seconds", "cpu_seconds", "train_executions", "val_executions")
_BEST = "best."


class Checkpoint:
    """`files` is the run of the user's code, if the trial has any."""

    def __init__(self, study_dir: Path, trial_id: str, files: UserFiles | None = None) -> None:
        self._files = files
        self._own: OwnState | None = None
        self.path = study_dir / "checkpoints" / f"{trial_id}.safetensors"
        self._saved = time.monotonic()

    def save(self, trainer: Trainer) -> None:
        if trainer.failure or time.monotonic() - self._saved < MIN_SECONDS_BETWEEN_SAVES:
            return
        if self._own and not self._own.is_restorable():
            return
        tensors = _live_tensors(trainer) | {_BEST + name: tensor for name, tensor in trainer.best.items()}
        if trainer.progress.val_outputs is not None:
            tensors["val_outputs"] = trainer.progress.val_outputs
        counts = {name: getattr(trainer.progress, name) for name in _COUNTS}
        if self._own and self._files:
            counts |= {"attributes": json.dumps(self._own.attributes()), "files": self._files.unexpected()}
        with replacing(self.path) as partial:
            partial.write_bytes(tensor_bytes(tensors, counts))
        self._saved = time.monotonic()

    def restore(self, trainer: Trainer) -> None:
        """Load the last saved epoch. Without a sound file the trial starts afresh, to the same result."""
        self._own = OwnState(trainer.model, self._files) if self._files else None
        self._saved = time.monotonic()
        try:
            tensors, counts = read_tensors(self.path)
        except (FileNotFoundError, SafetensorError, json.JSONDecodeError):
            return
        if self._own and self._files:
            if changed_files(counts["files"]):
                return
            self._files.contents |= counts["files"]
            self._own.restore(json.loads(counts["attributes"]))
        for name, tensor in _live_tensors(trainer).items():
            tensor.copy_(tensors[name])
        trainer.best = {
            name.removeprefix(_BEST): each for name, each in tensors.items() if name.startswith(_BEST)
        }
        outputs = tensors["val_outputs"].to(trainer.model.device) if "val_outputs" in tensors else None
        trainer.progress = Progress(**{name: counts[name] for name in _COUNTS}, val_outputs=outputs)
        trainer.progress.facts["resumed_after_epoch"] = len(trainer.progress.epochs)
        for epoch in trainer.progress.epochs:
            trainer.stopping.note(epoch.get("val_loss"))

    def remove(self) -> None:
        remove_file(self.path)


def _live_tensors(trainer: Trainer) -> dict[str, Tensor]:
    parts = {"model": trainer.model.state_dict(), "optimizer": trainer.steps.state()}
    if plateau := trainer.stopping.plateau:
        parts["plateau"] = {"counts": from_numpy(plateau.counts), "recent": from_numpy(plateau.recent)}
    return {f"{part}.{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
