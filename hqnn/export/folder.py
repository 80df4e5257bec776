"""The files of an export. All of the user's text goes into `model.json`, and none into code."""

import inspect
import json
from pathlib import Path
from typing import Any

from qiskit import qasm3

from hqnn.config import load_config
from hqnn.config.models import OwnModelConfig
from hqnn.data import Preprocessor, pixels, preprocessing
from hqnn.errors import UserError
from hqnn.export import standalone
from hqnn.export.steps import describe_model
from hqnn.results import read_trained
from hqnn.results.carried import refuse_others, write_missing
from hqnn.training import load_model


def export_trial(trial_dir: Path, folder: Path, trust_code: bool = False) -> list[str]:
    """Write the export into `folder`, where it replaces nothing, and return its files' names."""
    config = load_config(read_trained(trial_dir).config)
    if isinstance(config.model, OwnModelConfig):
        raise UserError(f"{trial_dir} holds a torch model of your own. Only built-in models can be exported.")
    if not config.has_circuit:
        raise UserError(f"{trial_dir} holds a classical model, so it has no circuit to export.")
    model = load_model(trial_dir, backend="native", trust_code=trust_code)
    described = describe_model(model, Preprocessor.load(trial_dir / preprocessing.FILE_NAME))
    circuits = described["circuits"]
    texts = {"model.py": _script(), "model.json": json.dumps(described, default=lambda value: value.tolist())}
    for index, circuit in enumerate(circuits):
        texts[f"circuit_{index}.qasm" if len(circuits) > 1 else "circuit.qasm"] = _qasm(circuit)
    files = {name: text.encode() for name, text in texts.items()}
    refuse_others(folder, files, "Choose another folder.")
    write_missing(folder, files)
    return list(files)


def _script() -> str:
    """`standalone.py`, which reads `model.json` and holds the functions that it imports from hqnn."""
    script = inspect.getsource(standalone)
    for line, replacement in {
        "\nfrom hqnn.data.pixels import area_weights, deskewed\n": "",
        "import unicodedata\n": "import json\nimport unicodedata\n",
        "from typing import": "from pathlib import Path\nfrom typing import",
        "MODEL: Description = {}": 'MODEL = json.loads(Path(__file__).with_name("model.json").read_bytes())',
    }.items():
        script = script.replace(line, replacement)
    borrowed = (inspect.getsource(inspect.unwrap(each)) for each in (pixels.area_weights, pixels.deskewed))
    return "\n\n".join([script, *(source[source.index("def ") :] for source in borrowed)])


def _qasm(circuit: dict[str, Any]) -> str:
    inputs = "the angles that prepare the amplitudes" if circuit["amplitudes"] else "the circuit's features"
    words = ("".join(map("{}{}".format, *word)) for word in circuit["observables"])
    notes = f"// Inputs: {inputs}, as model.py computes them.\n// Observables: {' '.join(words)}\n"
    return qasm3.dumps(standalone.build_circuit(circuit)) + notes
