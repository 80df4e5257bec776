"""Decodes one image file the way a viewer shows it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hqnn.errors import UserError

# Large images are first shrunk by a whole factor, which is quick, to at least this many times the target.
_OVERSAMPLING = 4
_USUAL_DEPTHS = (8, 10, 12, 14, 16, 24, 31, 32)
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations


def probe_image(path: str, largest: int) -> tuple[tuple[int, int, int], int]:
    """(channels, height, width), and for grey levels of over 8 bits the white that fits them, or else 0.

    The rotation of an image of over `largest` pixels a side is not looked up.
    """
    with _opened(path) as image:
        width, height = image.size
        # Pillow gives a TIFF's size as it is shown.
        is_as_stored = image.format != "TIFF" and width != height and max(width, height) <= largest
        if is_as_stored and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            width, height = height, width
        white = _fitting_level(_deep_levels(image, heeds_tags=True)[0]) if image.mode.startswith("I") else 0
        return (1 if _is_grey(image) else 3, height, width), white


def decode_image(path: str, side: int, white: int | None = None, heeds_tags: bool = True) -> np.ndarray:
    """(C, H, W) float32 in [0, 1], large enough to be pooled to `side` × `side`. See `ImageEncoder`."""
    with _opened(path) as image:
        image.draft(None, (_OVERSAMPLING * side,) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return _deep_pixels(image, white, heeds_tags)[None]
        mode = "L" if _is_grey(image) else "RGB"
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != mode:
            image = image.convert(mode)
        if (factor := min(image.size) // (_OVERSAMPLING * side)) > 1:
            image = image.reduce(factor)
        levels = np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)
        return levels.transpose(2, 0, 1) / np.float32(255)


def _deep_pixels(image: Image.Image, white: int | None, heeds_tags: bool) -> np.ndarray:
    levels, highest = _deep_levels(image, heeds_tags)
    if image.mode != "F" and white:
        highest = min(highest, white)
        if levels.mean() > highest:
            raise ValueError(f"most of its levels lie above {white:,}, which is white in the training images")
    elif highest > 65535:  # 32 bits are rarely used up
        highest = _fitting_level(levels)
    return (levels.astype(np.float32) / np.float32(highest)).clip(max=1)


def _deep_levels(image: Image.Image, heeds_tags: bool) -> tuple[np.ndarray, int]:
    """Grey levels with black at 0, and the highest that the file could hold. Pillow leaves both to us."""
    tags, levels = getattr(image, "tag_v2", {}) if heeds_tags else {}, np.asarray(image)
    bits, is_signed = (
        tags.get(ExifTags.Base.BitsPerSample, (16,))[0],
        2 in tags.get(ExifTags.Base.SampleFormat, ()),
    )
    highest = 1 if image.mode == "F" else 2**bits - 1
    if (bits, image.mode, is_signed) == (32, "I", False):
        levels = levels.view(np.uint32)
    if not 0 <= levels.min() <= levels.max() <= highest:
        raise ValueError("its values are negative, or beyond 0 to 1 as floats; use data=npz")
    is_white_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return highest - levels if is_white_zero else levels, highest


def _fitting_level(levels: np.ndarray) -> int:
    return next(2**bits - 1 for bits in _USUAL_DEPTHS if int(levels.max()) < 2**bits)


def _is_grey(image: Image.Image) -> bool:
    return image.mode != "P" and Image.getmodebase(image.mode) == "L"


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps the file into memory, and scrambles a TIFF that is rotated.
        with open(path, "rb") as file, Image.open(file) as image:  # noqa: PTH123 (a Path costs time)
            yield image
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path} cannot be read as an image: it is damaged, or of another kind.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"{path} cannot be read as an image: {error}") from error
