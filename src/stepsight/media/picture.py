"""Still pictures, as a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

from stepsight import limits
from stepsight.errors import UnreadableFileError

register_heif_opener()


def read_picture(path: Path) -> Image.Image:
    """The picture upright and in RGB, with transparent parts on white."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > limits.PICTURE_PIXELS:
                raise UnreadableFileError(path, f"the limit is {limits.PICTURE_PIXELS:,} pixels")
            upright = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableFileError(path, f"not a readable picture ({error})") from error
    if upright.mode.startswith("I;16"):  # Pillow clips 16-bit grey where it should scale it
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return upright.convert("RGB")
