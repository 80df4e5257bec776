"""Decodes one image file the way a viewer shows it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from hqnn.errors import UserError

# Large images are first shrunk by a whole factor, which is quick, to at least this many times the target.
_OVERSAMPLING = 4


def image_shape(path: str) -> tuple[int, int, int]:
    """(channels, height, width), from the header alone."""
    with _opened(path) as image:
        return 1 if _is_grey(image) else 3, image.height, image.width


def decode_image(path: str, side: int) -> np.ndarray:
    """(C, H, W) float32 in [0, 1], large enough to be pooled to `side` × `side`."""
    with _opened(path) as image:
        image.draft(None, (_OVERSAMPLING * side,) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            pixels = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
            if not 0 <= pixels.min() <= pixels.max() <= 1:
                raise ValueError("its values go beyond 16 bits, or beyond 0 to 1 as floats; use data=npz")
            return pixels[None]
        mode = "L" if _is_grey(image) else "RGB"
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != mode:
            image = image.convert(mode)
        if (factor := min(image.size) // (_OVERSAMPLING * side)) > 1:
            image = image.reduce(factor)
        levels = np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
        return levels.transpose(2, 0, 1) / np.float32(255)


def _is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from error
