"""Images, held as data URIs so that a stored one cannot change or go missing."""

import base64
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbeval.records.errors import InputError

ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
FIELDS = ("image", "images")
MAX_BYTES = 20 * 2**20


def to_images(given: Any) -> tuple[str, ...]:
    """One image or a list of them: paths, bytes, data URIs or Pillow images."""
    every = given if isinstance(given, list | tuple) else [given]
    return tuple(_data_uri(image) for image in every if image is not None)


def images_in(fields: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(image for name in FIELDS for image in to_images(fields.get(name) or None))


def image_bytes(image: str) -> bytes:
    return base64.b64decode(image.partition(",")[2])


def _data_uri(image: Any) -> str:
    from PIL import Image, UnidentifiedImageError

    name = "An image"
    try:
        if isinstance(image, Image.Image):
            image.save(packed := io.BytesIO(), "png")
            data = packed.getvalue()
        elif isinstance(image, str) and image.startswith("data:"):
            data = image_bytes(image)
        elif isinstance(image, str | os.PathLike):
            name = os.fspath(image)
            with Path(image).expanduser().open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        else:
            data = memoryview(image).tobytes()
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES // 2**20} MB")
        # Opening it also keeps any other kind of file from being sent to a model.
        kind = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")).format
    except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
        cause = "it is not one" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{name} cannot be read as an image: {cause}. Give a PNG, JPEG, GIF or WebP file, "
            f"by its path from {Path.cwd()}."
        ) from None
    kind = "JPEG" if kind == "MPO" else kind  # What cameras write.
    return f"data:image/{str(kind).lower()};base64,{base64.b64encode(data).decode()}"
