"""A trained model as the list of steps that `standalone.py` replays on flat rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from hqnn.data import Preprocessor
from hqnn.data.pixels import ImageEncoder
from hqnn.export.gates import describe_circuit
from hqnn.models import stages
from hqnn.models.base import Model
from hqnn.models.kernels import FidelityKernel, ProjectedKernel
from hqnn.models.objectives import Objective, Questions, Value
from hqnn.models.quantum import CircuitBlock, Layout, blocks_of
from hqnn.models.quanv import Quanvolution
from hqnn.models.sinks import KitchenSinks

Step = tuple[str, dict[str, Any]]


def describe_model(model: Model, preprocessor: Preprocessor) -> dict[str, Any]:
    """The content of `model.json`, with arrays and tensors in place of lists."""
    blocks = blocks_of(model)
    steps = [*_preprocessing(preprocessor), *_model(model, blocks), *_scores(model.objective)]
    circuits = [describe_circuit(block) for block in blocks]
    return {"classes": model.classes, **_reading(preprocessor), "steps": steps, "circuits": circuits}


def _reading(preprocessor: Preprocessor) -> dict[str, Any]:
    encoder = preprocessor.encoder
    if isinstance(encoder, ImageEncoder):
        return {"images": {key: getattr(encoder, key) for key in ("shape", "value_range", "deskew")}}
    columns, seen = encoder.columns or (), iter(encoder.seen)
    categories = [column.categories for column in columns] or [None] * len(encoder.medians)
    codes = [None if each is None else next(seen) for each in categories]
    table = {"categories": categories, "seen": codes, "medians": encoder.medians}
    return {"names": [column.name for column in columns], "table": table}


def _preprocessing(fitted: Preprocessor) -> Iterator[Step]:
    if fitted.centre is not None:
        yield from (("add", {"by": -fitted.centre}), ("project", {"by": fitted.components}))
    if fitted.offset is not None and fitted.scale is not None:
        yield from (("add", {"by": -fitted.offset.ravel()}), ("multiply", {"by": 1 / fitted.scale.ravel()}))


def _model(model: Model, blocks: list[CircuitBlock]) -> Iterator[Step]:
    if isinstance(pool := getattr(model, "pool", None), nn.AdaptiveAvgPool2d):
        sizes = zip(model.shape[1:], pool(torch.zeros(model.shape)).shape[1:], strict=True)
        rows, columns = (nn.functional.adaptive_avg_pool1d(torch.eye(old), new) for old, new in sizes)
        yield "pool", {"rows": rows, "columns": columns}
    if isinstance(model, stages.Chain):
        for stage in model.chain():
            yield from _stage(stage, blocks)
    elif isinstance(model, KitchenSinks):
        reads = np.arange(len(model.shifts)).reshape(model.blueprint.keys.episodes, -1)
        writes = np.arange(len(model.coefficients)).reshape(1, len(reads), -1)
        yield from _linear(model.mixing, model.shifts)
        yield _expectations(Layout([model.circuit], reads, writes), blocks)
        yield from _linear(model.coefficients, model.intercepts)
    else:
        assert isinstance(model, FidelityKernel | ProjectedKernel), f"{type(model)} has no export"
        yield from _kernel(model, blocks)


def _stage(stage: stages.Stage, blocks: list[CircuitBlock]) -> Iterator[Step]:
    match stage:
        case CircuitBlock() | Quanvolution():
            yield _expectations(stage.layout(), blocks)
        case nn.Linear():
            yield from _linear(stage.weight.T, stage.bias)
        case stages.Repeated(times):
            yield "repeat", {"times": times}
        case stages.Scaled(weights):
            yield "multiply", {"by": weights}
        case stages.Affine(factor, offset):
            yield from (("multiply", {"by": factor}), ("add", {"by": offset}))
        case stages.Projected(matrix):
            yield "project", {"by": matrix}
        case torch.tanh:
            yield "tanh", {}
        case _:
            assert stage is stages.flat, f"{stage} has no export"


def _kernel(model: FidelityKernel | ProjectedKernel, blocks: list[CircuitBlock]) -> Iterator[Step]:
    yield "multiply", {"by": model.blueprint.keys.bandwidth}
    if isinstance(model, FidelityKernel):
        yield "overlaps", {"circuit": 0, "vectors": model.vectors[model.support]}
    else:
        yield _expectations(model.circuit.layout(), blocks)
        yield "radial", {"vectors": model.vectors, "gamma": model.gamma}
    if not model.classes:
        yield from _linear(model.duals, model.offsets[0])
        return
    yield (
        "margins",
        {"owners": torch.repeat_interleave(model.counts), "duals": model.duals, "offsets": model.offsets},
    )
    yield "multiply", {"by": model.sharpness}


def _linear(matrix: Any, bias: Any) -> list[Step]:
    return [("project", {"by": matrix}), ("add", {"by": bias})]


def _expectations(layout: Layout, blocks: list[Any]) -> Step:
    circuits = [blocks.index(block) for block in layout.blocks]
    return "expectations", {"circuits": circuits, "reads": layout.reads, "writes": layout.writes}


def _scores(objective: Objective) -> list[Step]:
    if isinstance(objective, Value):
        return [*_linear([[objective.task.spread]], objective.task.centre), ("value", {})]
    return [
        ("questions", {"answers": objective.answers}) if isinstance(objective, Questions) else ("softmax", {})
    ]
