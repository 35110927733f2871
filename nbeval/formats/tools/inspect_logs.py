"""Inspect's logs: one JSON file, or an `.eval` archive with a member for each sample."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nbeval.formats.files import MAX_BYTES, require_file, too_large
from nbeval.formats.json_text import read_json
from nbeval.formats.sheet import Document
from nbeval.formats.tools.rows import Row, grade_row, trial_row
from nbeval.records.errors import InputError, clip

_LETTERS = {"C": 1.0, "I": 0.0, "P": 0.5, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def read_archive(path: Path) -> Document:
    """An `.eval` log as the JSON log that it stands for, less each sample's events."""
    # Its members are packed with Zstandard, which the standard library reads from 3.14 on.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def member(name: str) -> Any:
        (value,) = read_json(archive.read(name).decode(), f"{path}, {name}").values
        return {key: item for key, item in value.items() if not key.startswith("events")}

    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(info.file_size for info in archive.infolist()) > MAX_BYTES:
                raise too_large(str(path))
            names = dict.fromkeys(archive.namelist())
            header = member("header.json" if "header.json" in names else "_journal/start.json")
            samples = [
                member(name)
                for name in names
                if name.startswith("samples/") and name.endswith(".json")
            ]
    except (zipfile.BadZipFile, ZstdError, KeyError, UnicodeError, OSError) as error:
        raise InputError(
            f"{path} is not a whole Inspect log ({clip(str(error))}). Copy it again."
        ) from error
    return Document([{"status": "started", **header, "samples": samples}], None, False)


def to_rows(log: Mapping[str, Any], samples: list[Any]) -> list[Row]:
    spec = log["eval"]
    params = {
        "model": spec.get("model"),
        **(spec.get("model_generate_config") or {}),
        **(spec.get("task_args") or {}),
    }
    scores = [dict(_scores(sample.get("scores") or {})) for sample in samples]
    # A scorer that gives anything but 0 and 1, or the letters for them, gives a score of its own.
    graded = {
        name for own in scores for name, (value, _) in own.items() if value not in (0, 1, None)
    }
    rows = []
    for sample, own in zip(samples, scores, strict=True):
        grades = [
            grade_row(name, value if name in graded or value is None else bool(value), why)
            for name, (value, why) in own.items()
        ]
        row = _row(sample, grades, params)
        if len(own) == 1 and own.keys() <= graded:
            row["score"] = grades[0]["score"]
        rows.append(row)
    order = {
        str(id_): place
        for place, id_ in enumerate((spec.get("dataset") or {}).get("sample_ids") or [])
    }
    if log["status"] != "success":  # What a stopped eval never reached is a gap, not a smaller set.
        made = {(str(row["case_id"]), row["trial"]) for row in rows}
        epochs = range((spec.get("config") or {}).get("epochs") or 1)
        lacking = [(id_, epoch) for id_ in order for epoch in epochs if (id_, epoch) not in made]
        rows += [
            trial_row(id_, None, None, [], {}, params) | {"trial": epoch, "error": "unfinished"}
            for id_, epoch in lacking
        ]
    return sorted(rows, key=lambda row: order.get(str(row["case_id"]), 0))


def _row(sample: Mapping[str, Any], grades: list[Row], params: Mapping[str, Any]) -> Row:
    attachments = sample.get("attachments") or {}
    output, error = _resolved(sample.get("output") or {}, attachments), sample.get("error")
    given = _resolved(sample["input"], attachments)
    if isinstance(given, list):  # Messages get new ids in every eval.
        given = [{"role": message["role"], "content": message["content"]} for message in given]
    usage = (sample.get("model_usage") or {}).values()
    text = output.get("completion") or (None if error else "")
    row = trial_row(sample["id"], given, text, grades, sample.get("metadata"), params)
    row |= {"trial": sample["epoch"] - 1, "seconds": sample.get("total_time")}
    row |= {
        key: sum(used.get(key, 0) for used in usage) if usage else None
        for key in ("input_tokens", "output_tokens")
    }
    row |= {"messages": _resolved(sample.get("messages"), attachments)}
    row |= {"finish_reason": (output.get("choices") or [{}])[0].get("stop_reason")}
    return row | ({"error": error["message"]} if error else {})


def _scores(scores: Mapping[str, Any]) -> Iterable[tuple[str, tuple[float | None, str | None]]]:
    for name, score in scores.items():
        value = score.get("value")
        parts = {name: value}
        if isinstance(value, dict | list):
            keyed = value.items() if isinstance(value, dict) else enumerate(value)
            parts = {f"{name}.{key}": part for key, part in keyed}
        for label, part in parts.items():
            number, unknown = _number(part), f"the score {part!r} is not known"
            yield label, (number, unknown if number is None else score.get("explanation"))


def _number(value: Any) -> float | None:
    if (
        isinstance(value, str)
        and (known := _LETTERS.get(value, _WORDS.get(value.lower()))) is not None
    ):
        return known
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _resolved(value: Any, attachments: Mapping[str, str]) -> Any:
    """Long texts are stored once, and referred to."""
    if isinstance(value, dict) and attachments:
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list) and attachments:
        return [_resolved(item, attachments) for item in value]
    is_reference = isinstance(value, str) and value.startswith("attachment://")
    return attachments.get(value.removeprefix("attachment://"), value) if is_reference else value
