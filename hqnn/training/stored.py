"""A trained model in a trial folder: `weights.safetensors`, and the way back to a torch module."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from hqnn.config import TrialConfig, load_config
from hqnn.config.user_code import references
from hqnn.errors import UserError
from hqnn.models.classifier import Classes, Classifier, Shape, build_model
from hqnn.results import TrialRecord, read_trained
from hqnn.results.files import to_json
from hqnn.training import first_format
from hqnn.training.fingerprint import changed_files, identify_code
from hqnn.training.probes import agree, probe_outputs
from hqnn.training.runtime import Stream, check_device, own_code, quantum_layers, repeatable_threads, seeded

WEIGHTS_FILE = "weights.safetensors"


def tensor_bytes(tensors: Mapping[str, Tensor], notes: dict[str, Any]) -> bytes:
    # Copies, because safetensors refuses tied weights.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return save(copies, {"hqnn": to_json(notes)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, json.loads(file.metadata()["hqnn"])


def weights_bytes(model: Classifier, source: str) -> bytes:
    """The weights, with what loading checks: the digest of the user's code, and outputs on made-up inputs."""
    notes = {"shape": model.shape, "classes": model.classes, "source": source}
    return tensor_bytes(model.state_dict(), notes | {"probes": probe_outputs(model)})


def new_model(
    config: TrialConfig, shape: Shape, classes: Classes, study_dir: Path | None = None
) -> Classifier:
    """An untrained model, its weights drawn from `config.seed`. Hardware jobs are recorded in `study_dir`."""
    check_device(config.device)
    with own_code(config), seeded(config.seed, Stream.WEIGHTS):
        model = build_model(config, shape, classes)
    if config.has_circuit and config.backend.is_hardware:
        from hqnn.backends.configured import make_backend
        from hqnn.training.hardware import payer

        for layer in quantum_layers(model):
            layer.set_backend(make_backend(config.backend, study_dir, payer(config)))
    return model if config.device == "cpu" else model.to(config.device)


def on_backend(config: TrialConfig, backend: str) -> TrialConfig:
    """`config` for evaluating its model on another backend."""
    return replace(config, backend=config.backend.named(backend), gradient="auto")


def load_model(trial_dir: Path | str, *, backend: str | None = None, device: str = "cpu") -> Classifier:
    """A finished trial as a torch module in evaluation mode, on its own backend or on `backend`.

    It takes preprocessed features, (batch, *model.shape); `model.scores(model(x))` are the confidences
    of `model.classes`. A trial with a user's circuit, encoding or model runs that user's file.
    """
    folder = Path(trial_dir)
    record = read_trained(folder)
    config = replace(load_config(record.config), device=device)
    config = config if backend is None else on_backend(config, backend)
    return restore_model(config, folder, record)


def restore_model(config: TrialConfig, folder: Path, record: TrialRecord) -> Classifier:
    """The model that `config` describes, with a trial folder's weights, if it still gives its outputs."""
    tensors, notes = read_tensors(folder / WEIGHTS_FILE)
    shape, classes = notes["shape"], notes["classes"]
    edited = UserError(
        f"The circuit, encoding or model of {folder} was edited after training, or a file that it reads, so "
        "its weights no longer apply. Undo the edit, or train again."
    )
    different = UserError(
        f"The model of {folder} no longer gives the outputs that it gave after training. Either hqnn, a "
        "library or the weights have changed, or it keeps values outside its parameters and buffers. "
        "Train it again."
    )

    def restored(config: TrialConfig) -> Classifier:
        model = new_model(config, shape, classes, folder.resolve().parent.parent)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise different from error
        return model.eval()

    is_first_format, expected = "probes" not in notes, None
    if references(config):
        with own_code(config) as files:
            untrained = new_model(replace(config, device="cpu"), shape, classes)
            if is_first_format:
                is_same = first_format.code_fingerprint(untrained) == record.fingerprints.get("code")
            else:
                code = identify_code(untrained, files)
                is_same, expected = code.source == notes["source"], code.files
        if not is_same or changed_files(record.facts.get("files_read", {})):
            raise edited
    if is_first_format and first_format.contradicts_predictions(restored, folder, record):
        raise edited if references(config) else different
    with own_code(config, expected), repeatable_threads(None):
        model = restored(config)
        if notes.get("probes") and not agree(probe_outputs(model), notes["probes"]):
            raise different
    return model
