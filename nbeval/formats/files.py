"""Files to text, within limits."""

import gzip
import re
import zlib
from pathlib import Path

from nbeval.records.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 64


def format_of(path: Path) -> str:
    """The ending that says how to read a file.

    >>> format_of(Path("Cases.JSONL.gz"))
    '.jsonl'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def require_file(path: Path) -> None:
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Give the path of a file, from {Path.cwd()}.")


def read_bytes(path: Path) -> bytes:
    require_file(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(str(path))
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data: bytes = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}. Save or download it again.") from error
    if len(data) > MAX_BYTES:
        raise too_large(str(path))
    return data


def read_text(path: Path) -> str:
    from charset_normalizer import from_bytes

    # The first of these that decodes it. Judging by how natural the text looks, as `best()` does,
    # takes UTF-8 with rare characters for Windows-1252.
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(
        read_bytes(path), cp_isolation=encodings, threshold=1e9, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: encodings.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a text file that can be read. Save it as UTF-8.")
    text = text.lstrip("\ufeff")
    # A file pasted from a chat may still be in its code fence. Its lines keep their numbers.
    opening, end = re.match(r"\s*```\w*(?=[\r\n])", text), text.rstrip()
    return (
        end[opening.end() : -3]
        if opening and end.endswith("\n```") and end.count("```") == 2
        else text
    )


def too_large(label: str) -> InputError:
    return InputError(
        f"{label} holds more than {MAX_BYTES // 2**20} MB, the limit for one file. "
        "Split it, or save it as Parquet, which has no limit."
    )


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: values are nested more than {MAX_DEPTH} deep. Flatten them.")
