"""Turns pixel arrays and image files into (N, C, H, W) in [0, 1], all of one shape."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import check_size
from hqnn.errors import UserError

LARGEST_KEPT_SIDE = 64
PHOTO_SIDE = 28
_PROBED_FILES = 200
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class ImageEncoder:
    shape: tuple[int, int, int]
    value_range: tuple[float, float]
    """The array values that stand for black and white. Image files state their own."""
    deskew: bool
    white: int | None = None
    """White in grey files of over 8 bits, which cameras often fill only in part. None goes by each file."""
    heeds_tags: bool = True
    """Whether such a TIFF's own word counts on how many bits it has, and on whether zero is white."""

    @classmethod
    def fit(cls, samples: np.ndarray, config: DataConfig) -> "ImageEncoder":
        value_range, white = (0.0, 255.0), None
        if samples.dtype.kind == "U":
            (channels, height, width), white = _probe_files(samples)
        else:
            channels, height, width = samples.shape[1:]
            low, high = min(float(samples.min()), 0.0), max(float(samples.max()), 1.0)
            if samples.dtype != np.uint8 or high == 1:
                value_range = (low, high)
        if config.color is not None:
            channels = 3 if config.color else 1
        if config.size is not None:
            height = width = config.size
        check_size(
            len(samples) * channels * height * width, "The training split", "Lower data.size or data.train."
        )
        return cls((channels, height, width), value_range, config.deskew, white)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        if samples.dtype.kind == "U":
            from hqnn.data.image_files import decode_image

            side = max(self.shape[1:])
            images = (decode_image(path, side, self.white, self.heeds_tags) for path in samples.tolist())
            return np.concatenate([self._conform(image[None]) for image in images])
        low, high = self.value_range
        pixels = samples.astype(np.float32)
        if low:
            pixels -= low
        pixels /= high - low
        return self._conform(pixels.clip(0, 1, out=pixels))

    def _conform(self, images: np.ndarray) -> np.ndarray:
        channels, height, width = self.shape
        if (images.shape[1], channels) == (3, 1):
            images = np.einsum("nchw,c->nhw", images, _LUMA)[:, None].clip(0, 1)
        elif images.shape[1] not in (1, channels):
            raise UserError(f"Images with {images.shape[1]} channels cannot be converted to {channels}.")
        if self.deskew:
            images = deskewed(images)
        if images.shape[2:] != (height, width):
            pooled = area_weights(images.shape[2], height) @ images @ area_weights(images.shape[3], width).T
            images = pooled.clip(0, 1)
        return images if images.shape[1] == channels else images.repeat(channels, axis=1)


def _probe_files(paths: np.ndarray) -> tuple[tuple[int, int, int], int | None]:
    """The shape and the white level. Small images of one size keep it, and all others are pooled."""
    from hqnn.data.image_files import probe_image

    probed = paths[:: max(1, len(paths) // _PROBED_FILES)].tolist()
    shapes, whites = zip(*(probe_image(path, LARGEST_KEPT_SIDE) for path in probed), strict=True)
    channels, height, width = max(shapes)
    if len({shape[1:] for shape in shapes}) > 1 or max(height, width) > LARGEST_KEPT_SIDE:
        height = width = PHOTO_SIDE
    return (channels, height, width), max(whites) or None


@lru_cache(maxsize=256)
def area_weights(old: int, new: int) -> np.ndarray:
    """(new, old) weights: the share of each new pixel that an old one covers."""
    edges = np.arange(new + 1)[:, None] * (old / new)
    covered = np.diff((edges - np.arange(old)).clip(0, 1), axis=0)
    return (covered * (new / old)).astype(np.float32)


def deskewed(images: np.ndarray) -> np.ndarray:
    """Moves the centre of mass to the middle and shears along x until x and y are uncorrelated."""
    from scipy.ndimage import affine_transform

    height, width = images.shape[2:]
    y, x = np.arange(height), np.arange(width)
    mass = images.sum(1, dtype=np.float64)
    mass /= mass.sum((1, 2), keepdims=True).clip(min=1e-12)
    mean_y, mean_x = mass.sum(2) @ y, mass.sum(1) @ x
    variance = mass.sum(2) @ y**2 - mean_y**2
    shears = ((mass @ x) @ y - mean_y * mean_x) / variance.clip(min=1e-6)
    upright = np.empty_like(images)
    for index, shear in enumerate(shears):
        matrix = np.array([[1, 0], [shear, 1]])
        offset = [mean_y[index], mean_x[index]] - matrix @ [(height - 1) / 2, (width - 1) / 2]
        for source, target in zip(images[index], upright[index], strict=True):
            affine_transform(source, matrix, offset, output=target, order=1, mode="grid-constant")
    return upright
