"""The trainable quanvolution: one circuit slid over an image, each of its readings a channel."""

import math

import torch
from torch import Tensor, nn

from hqnn.config.models import QuanvConfig
from hqnn.config.schema import CircuitSetup
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, Shape
from hqnn.models.quantum import Layout, circuit_block
from hqnn.models.stages import Affine, Chain, Stage, flat

MOST_VALUES_PER_IMAGE = 2**22


class Quanvolution(nn.Module):
    """(batch, *shape) to (batch, *output_shape), both as channels, height, width."""

    def __init__(self, setup: CircuitSetup, model: QuanvConfig, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        channels, *size = shape
        kernel = _kernel(setup, model)
        stride = _pair(model.stride or kernel)
        if kernel[0] > size[0] or kernel[1] > size[1]:
            raise UserError(
                f"A {kernel[0]}×{kernel[1]} kernel does not fit {size[0]}×{size[1]} pixels. "
                f"Lower qubits={setup.qubits}, model.kernel or model.stages, or raise data.size."
            )
        groups = channels if model.channels == "separate" else 1
        rows, columns = ((n - k) // step + 1 for n, k, step in zip(size, kernel, stride, strict=True))
        self.n_features = channels // groups * math.prod(kernel)
        self.output_shape = (groups * model.filters * len(setup.words), rows, columns)
        self.width = max(rows * columns * groups * self.n_features, math.prod(self.output_shape))
        if self.width > MOST_VALUES_PER_IMAGE:
            raise UserError(
                f"The quanvolution turns one image into {self.width:,} values, and {MOST_VALUES_PER_IMAGE:,} "
                "is the most. Raise model.stride, or lower data.size, model.filters or model.stages."
            )
        # Patches are gathered through one index, which is faster than unfolding each batch.
        pixels = torch.arange(math.prod(shape)).reshape(shape)
        patches = pixels.unfold(1, kernel[0], stride[0]).unfold(2, kernel[1], stride[1])
        self.index: Tensor
        self.register_buffer("index", patches.permute(1, 2, 0, 3, 4).flatten(), persistent=False)
        self.filters = nn.ModuleList(
            circuit_block(setup, self.n_features, rows * columns * groups) for _ in range(model.filters)
        )

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] != self.shape:
            raise UserError(f"The model takes images of shape {self.shape}, not {tuple(images.shape[1:])}.")
        patches = images.flatten(1).index_select(1, self.index).view(-1, self.n_features)
        return self._as_images([block(patches) for block in self.filters])

    def layout(self) -> Layout:
        reads, count = self.index.view(-1, self.n_features), math.prod(self.output_shape)
        outputs = torch.arange(count).view(len(self.filters), len(reads), -1)
        writes = self._as_images(list(outputs)).flatten().argsort().view_as(outputs)
        return Layout(list(self.filters), reads.numpy(), writes.numpy())

    def _as_images(self, outputs: list[Tensor]) -> Tensor:
        joined = torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]
        channels, rows, columns = self.output_shape
        return joined.reshape(-1, rows, columns, channels).permute(0, 3, 1, 2)


class QuanvNet(Chain):
    """`model.stages` quanvolutions, then a linear layer."""

    def __init__(self, blueprint: Blueprint[QuanvConfig]) -> None:
        super().__init__(blueprint)
        blueprint.require_images()
        stages, shape = [], self.shape
        for _ in range(blueprint.keys.stages):
            stages.append(Quanvolution(blueprint.circuit, blueprint.keys, shape))
            shape = stages[-1].output_shape
        self.width = max(self.width, *(stage.width for stage in stages))
        self.stages = nn.ModuleList(stages)
        self.head = nn.Linear(math.prod(shape), self.objective.n_outputs)

    def chain(self) -> list[Stage]:
        first, *later = self.stages
        # Later stages get expectations, which are brought to the pixels' range of [0, 1].
        pairs: list[tuple[Stage, Stage]] = [(Affine(-0.5, 0.5), stage) for stage in later]
        return [first, *(part for pair in pairs for part in pair), flat, self.head]


def _kernel(setup: CircuitSetup, model: QuanvConfig) -> tuple[int, int]:
    side = math.isqrt(setup.qubits)
    if model.kernel is None and side**2 != setup.qubits:
        height = max(n for n in range(1, side + 1) if setup.qubits % n == 0)
        raise UserError(
            f"qubits={setup.qubits}: model=quanv gives each pixel of a square kernel one qubit, so it takes "
            f"4, 9, 16, 25, ... Give the kernel, as in model.kernel=[{height},{setup.qubits // height}], "
            "or use model=vqc or model=dressed."
        )
    return _pair(model.kernel or side)


def _pair(window: int | tuple[int, int]) -> tuple[int, int]:
    return (window, window) if isinstance(window, int) else window
