"""Tensors with a few notes, as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from hqnn.results.files import to_json


def tensor_bytes(tensors: Mapping[str, Tensor], notes: dict[str, Any]) -> bytes:
    # Copies, because safetensors refuses tied weights.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return save(copies, {"hqnn": to_json(notes)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, json.loads(file.metadata()["hqnn"])
