"""A trained hybrid quantum model, exported by hqnn. It needs NumPy, Qiskit, and model.json beside it.

    scores = predict(raw_rows)  # (samples, len(CLASSES)), or (samples,) for a regression

Expectations are exact and free of noise, unless `predict` is given an estimator.
"""

import unicodedata
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp, Statevector

from hqnn.data.pixels import area_weights, deskewed

Description = dict[str, Any]

MODEL: Description = {}
CLASSES = MODEL.get("classes")
COLUMNS = MODEL.get("names")


def predict(raw_rows: Any, estimator: Any = None) -> np.ndarray:
    """The scores of samples as the training data had them.

    Those are a DataFrame, dicts by column name, rows in the order of `COLUMNS`, or an array of images.
    `estimator` is a Qiskit `EstimatorV2` that takes circuits as they are, such as Aer's.
    """
    values = _table(raw_rows, **MODEL["table"]) if "table" in MODEL else _images(raw_rows, **MODEL["images"])
    values = values.reshape(len(values), -1).astype(float)
    for name, settings in MODEL["steps"]:
        extra = {"estimator": estimator} if name in ("expectations", "overlaps") else {}
        values = _STEPS[name](values, **settings, **extra)
    return values


def build_circuit(circuit: Description) -> QuantumCircuit:
    """One of `MODEL["circuits"]`, with its trained angles, and a parameter for each input that it reads."""
    digits = len(str(circuit["inputs"]))
    inputs = [Parameter(f"x{index:0{digits}}") for index in range(circuit["inputs"])]
    built = QuantumCircuit(circuit["qubits"])
    for name, qubits, *angles in circuit["gates"]:
        getattr(built, name)(*(_angle(terms, inputs) for terms in angles), *qubits)
    return built


def _angle(terms: list[Any], inputs: list[Parameter]) -> Any:
    products = []
    for value, *factors in terms:
        for index in factors:
            value = value * inputs[index]
        products.append(value)
    return sum(products[1:], products[0])


def _table(rows: Any, categories: list[Any], seen: list[Any], medians: list[float]) -> np.ndarray:
    """Fills gaps with the training medians, and gives each category that training saw a column."""
    if COLUMNS and hasattr(rows, "columns"):
        rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
    if COLUMNS and isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        rows = list(map(_by_name, rows))
    cells = np.array(rows, dtype=object)
    if cells.shape[1:] != (len(medians),) or not len(cells):
        raise ValueError(f"Expected rows of {len(medians)} values, and got shape {cells.shape}.")
    pieces = []
    for index, column in enumerate(cells.T):
        if categories[index] is None:
            numbers = np.array([np.nan if cell in (None, "") else float(cell) for cell in column])
            if np.isinf(numbers).any():
                raise ValueError(f"Column {COLUMNS[index] if COLUMNS else index!r} has an infinite value.")
            pieces.append(np.where(np.isnan(numbers), medians[index], numbers)[:, None])
        else:
            codes = np.array([_category(cell, categories[index]) for cell in column])
            pieces.append(codes[:, None] == seen[index])
    return np.hstack(pieces)


def _by_name(row: Mapping[Any, Any]) -> list[Any]:
    """A table that had no header has the columns column_1, column_2, …, or else is read by position."""
    assert COLUMNS
    loosely = {_plain(str(name).replace("_", " ")): value for name, value in row.items()}
    wanted = [_plain(name.replace("_", " ")) for name in COLUMNS]
    if all(isinstance(name, int) for name in row) and not loosely.keys() >= {*wanted}:
        return list(row.values())
    if missing := [name for name, plain in zip(COLUMNS, wanted, strict=True) if plain not in loosely]:
        raise ValueError(f"These columns are missing: {missing}")
    return [row.get(name, loosely[plain]) for name, plain in zip(COLUMNS, wanted, strict=True)]


def _category(cell: Any, names: list[str]) -> int:
    if cell is None or cell != cell or cell == "":
        return -1
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    matches = [text] if text in names else [name for name in names if _plain(name) == _plain(text)]
    if len(matches) == 1:
        return names.index(matches[0])
    warnings.warn(f"{text!r} is treated as missing, since training never saw it.", stacklevel=2)
    return -1


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _images(pixels: Any, shape: list[int], value_range: list[float], deskew: bool) -> np.ndarray:
    images, (low, high), (channels, height, width) = np.asarray(pixels, np.float32), value_range, shape
    if images.ndim not in (3, 4) or not images.size:
        raise ValueError(f"Expected images, (samples, height, width) or with channels; got {images.shape}.")
    if images.ndim == 3:
        images = images[:, None]
    elif images.shape[3] < min(images.shape[1:3]):
        images = np.moveaxis(images, 3, 1)
    least, most, margin = images.min(), images.max(), (high - low) / 2
    if not low - margin <= least <= most <= high + margin or 0 < most <= 1 < high / 8:
        raise ValueError(f"Pixels run from {least:g} to {most:g}, and in training from {low:g} to {high:g}.")
    images = ((images - low) / (high - low)).clip(0, 1)
    if (images.shape[1], channels) == (3, 1):
        images = np.einsum("nchw,c->nhw", images, [0.299, 0.587, 0.114])[:, None]
    elif images.shape[1] not in (1, channels):
        raise ValueError(f"Images with {images.shape[1]} channels cannot be converted to {channels}.")
    images = deskewed(images) if deskew else images
    images = area_weights(images.shape[2], height) @ images @ area_weights(images.shape[3], width).T
    return np.broadcast_to(images, (len(images), *shape))


def _pooled(values: np.ndarray, rows: Any, columns: Any) -> np.ndarray:
    images = values.reshape(len(values), -1, len(rows), len(columns))
    return (np.transpose(rows) @ images @ columns).reshape(len(values), -1)


def _bound(circuit: Description, rows: np.ndarray) -> tuple[QuantumCircuit, np.ndarray]:
    """The circuit, and for each row the values of its parameters."""
    built = build_circuit(circuit)
    inputs = _amplitude_angles(rows, circuit["inputs"] + 1) if circuit["amplitudes"] else rows
    return built, inputs[:, [int(parameter.name[1:]) for parameter in built.parameters]]


def _amplitude_angles(rows: np.ndarray, width: int) -> np.ndarray:
    """The angles of the rotations that prepare each row as a state (Möttönen et al., quant-ph/0407010)."""
    lengths = np.pad(rows, ((0, 0), (0, width - rows.shape[1])))
    lengths[abs(lengths).max(1) < 1e-12, 0] = 1
    levels: list[np.ndarray] = []
    while size := lengths.shape[1] // 2:
        signs = [[(-1) ** (i & (j ^ j >> 1)).bit_count() for j in range(size)] for i in range(size)]
        levels.insert(0, 2 * np.arctan2(lengths[:, 1::2], lengths[:, ::2]) @ signs / size)
        lengths = np.hypot(lengths[:, 1::2], lengths[:, ::2])
    return np.hstack(levels)


def _expectations(
    values: np.ndarray, circuits: list[int], reads: Any, writes: Any, estimator: Any
) -> np.ndarray:
    """Each circuit gets each row of `reads`, places in a sample, and its readings go to `writes`."""
    rows, places = np.unique(values[:, reads].reshape(-1, len(reads[0])), axis=0, return_inverse=True)
    outputs = np.empty((len(values), np.size(writes)))
    for index, targets in zip(circuits, writes, strict=True):
        circuit = MODEL["circuits"][index]
        built, inputs = _bound(circuit, rows)
        words = [
            SparsePauliOp.from_sparse_list([(letters, qubits, 1)], circuit["qubits"])
            for letters, qubits in circuit["observables"]
        ]
        if estimator:
            readings = estimator.run([(built, words, inputs[:, None])]).result()[0].data.evs
        else:
            states = (Statevector(built.assign_parameters(row)) for row in inputs)
            readings = np.real([[state.expectation_value(word) for word in words] for state in states])
        outputs[:, np.ravel(targets)] = readings[places.ravel()].reshape(len(values), -1)
    return outputs


def _overlaps(values: np.ndarray, circuit: int, vectors: Any, estimator: Any) -> np.ndarray:
    """The fidelity of each sample's state with that of each support vector."""
    if estimator:
        raise ValueError("A fidelity kernel is computed from state vectors, and takes no estimator.")
    built, inputs = _bound(MODEL["circuits"][circuit], np.vstack([values, vectors]))
    states = np.array([Statevector(built.assign_parameters(row)).data for row in inputs])
    return abs(states[: len(values)].conj() @ states[len(values) :].T) ** 2


def _radial(values: np.ndarray, vectors: Any, gamma: float) -> np.ndarray:
    return np.exp(-gamma * np.column_stack([((values - vector) ** 2).sum(1) for vector in vectors]))


def _narrowest_margins(kernel: np.ndarray, owners: Any, duals: Any, offsets: Any) -> np.ndarray:
    """Of a support vector machine, for each class over its rivals."""
    size = len(offsets)
    support = np.stack([(kernel * np.equal(owners, each)) @ duals for each in range(size)], 1)
    return np.where(np.eye(size), np.inf, support - support.transpose(0, 2, 1) + offsets).min(2)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(1, keepdims=True)


def _answered(outputs: np.ndarray, answers: Any) -> np.ndarray:
    """From outputs in [-1, 1], and each class's `answers` to the questions that they stand for."""
    answers = np.array(answers)
    chances = ((1 + outputs[:, None] * answers) / 2).clip(1e-6, 1).prod(2)
    return _shares(chances * answers.any(1) / (answers[:, None] == answers).all(2).sum(1))


_STEPS: dict[str, Any] = {
    "add": lambda values, by: values + by,
    "multiply": lambda values, by: values * by,
    "project": lambda values, by: values @ by,
    "repeat": lambda values, times: np.tile(values, times),
    "tanh": np.tanh,
    "pool": _pooled,
    "expectations": _expectations,
    "overlaps": _overlaps,
    "radial": _radial,
    "margins": _narrowest_margins,
    "softmax": lambda values: _shares(np.exp(values - values.max(1, keepdims=True))),
    "questions": _answered,
    "value": lambda values: values[:, 0],
}
