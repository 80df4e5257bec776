"""A trained model in a trial folder: `weights.safetensors`, and the way back to a torch module."""

from dataclasses import replace
from pathlib import Path

from hqnn.config import TrialConfig
from hqnn.config.backend import BackendConfig
from hqnn.config.user_code import references
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.results import TrialRecord, read_trained
from hqnn.task import Task
from hqnn.training import first_format
from hqnn.training.building import new_model, on_backend
from hqnn.training.fingerprint import changed_files, identify_code
from hqnn.training.own_files import locate
from hqnn.training.probes import agree, probe_outputs
from hqnn.training.runtime import own_code, repeatable_threads
from hqnn.training.tensor_files import read_tensors, tensor_bytes

WEIGHTS_FILE = "weights.safetensors"


def weights_bytes(model: Model, source: str) -> bytes:
    """The weights, with what loading checks: the digest of the user's code, and outputs on made-up inputs."""
    notes = {"shape": model.shape, **model.task.notes(), "source": source}
    return tensor_bytes(model.state_dict(), notes | {"probes": probe_outputs(model)})


def load_model(
    trial_dir: Path | str,
    *,
    backend: str | None = None,
    device: str = "cpu",
    budget_seconds: float | None = None,
    trust_code: bool = False,
) -> Model:
    """A finished trial as a torch module in evaluation mode, on its own backend or on `backend`.

    That is a backend's name, or the label of one of the trial's evaluations, such as `lima_x4`.
    `budget_seconds` replaces the study's limit on hardware time.

    It takes preprocessed features, (batch, *model.shape); `model.scores(model(x))` are the confidences
    of `model.classes`, or a regression's values. A circuit, encoding or model that somebody else's study
    names runs only with `trust_code`.
    """
    folder = Path(trial_dir)
    record = read_trained(folder)
    located = locate(folder, record, trust_code)
    config = replace(located.config, device=device)
    if budget_seconds is not None:
        config = replace(config, backend=replace(config.backend, budget_seconds=budget_seconds))
    if backend is not None:
        config = on_backend(config, _chosen_backend(backend, config.backend, record))
    with located.importable():
        return restore_model(config, folder, record)


def _chosen_backend(name: str, trained_on: BackendConfig, record: TrialRecord) -> BackendConfig:
    """Only options that training read carry over: the config also has those of the first evaluation."""
    chosen = record.conditions.get(name.lower()) or BackendConfig(**trained_on.deciding_options()).named(name)
    return replace(chosen, account=trained_on.account, budget_seconds=trained_on.budget_seconds)


def restore_model(config: TrialConfig, folder: Path, record: TrialRecord) -> Model:
    """The model that `config` describes, with a trial folder's weights, if it still gives its outputs."""
    tensors, notes = read_tensors(folder / WEIGHTS_FILE)
    shape, task = notes["shape"], Task.from_notes(notes)
    edited = UserError(
        f"The circuit, encoding or model of {folder} was edited after training, or a file that it reads "
        "differs or is missing, so its weights no longer apply. Restore the file, or train again."
    )
    different = UserError(
        f"The model of {folder} no longer gives the outputs that it gave after training. Either hqnn, a "
        "library or the weights have changed, or it keeps values outside its parameters and buffers. "
        "Train it again."
    )

    def restored(config: TrialConfig) -> Model:
        model = new_model(config, shape, task, folder.resolve().parent.parent)
        try:
            model.load_state_dict(tensors)
        except RuntimeError as error:
            raise different from error
        return model.eval()

    is_first_format, expected = "probes" not in notes, None
    if references(config):
        with own_code(config) as files:
            untrained = new_model(replace(config, device="cpu"), shape, task)
            if is_first_format:
                is_same = first_format.code_fingerprint(config, untrained) == record.fingerprints.get("code")
            else:
                code = identify_code(config, untrained, files)
                is_same, expected = code.source == notes["source"], code.files
        if not is_same or changed_files(record.facts.get("files_read", {})):
            raise edited
    if is_first_format and first_format.contradicts_predictions(restored, config, folder, record):
        raise edited if references(config) else different
    with own_code(config, expected), repeatable_threads(None):
        model = restored(config)
        if notes.get("probes") and not agree(probe_outputs(model), notes["probes"]):
            raise different
    return model
