"""Outputs and scores made elsewhere, as a tidy table of trials."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from nbeval.formats import columns as names
from nbeval.formats.ids import id_column, id_from_input
from nbeval.formats.json_text import json_in_cell
from nbeval.formats.numbers import MISSING, refuse_first, to_numbers
from nbeval.formats.sheet import Origin
from nbeval.formats.sources import Source, path_of, read_table
from nbeval.formats.tools.results import convert_results
from nbeval.formats.tools.rows import GRADES, PARAMS
from nbeval.records.case import Case
from nbeval.records.errors import InputError, listed, suggest
from nbeval.records.frames import to_column
from nbeval.records.grade import GRADE_SCHEMA, Grade
from nbeval.records.messages import is_conversation
from nbeval.records.output import Output, details_of, is_details
from nbeval.records.run import TRIAL_SCHEMA
from nbeval.records.values import to_text

TRIAL_COLUMNS: names.Aliases = {
    "case_id": names.ID_NAMES,
    "trial": ("repeat", "epoch", "attempt", "trial_index", "repetition"),
    "input": names.INPUT_NAMES,
    "output": ("actual_output", "response", "completion", "prediction", "generation"),
    "score": ("reward", "passed", "pass", "correct", "is_correct", "success"),
    "error": ("exception", "error_message"),
    "seconds": ("latency_s", "latency_seconds", "duration_s", "duration_seconds"),
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "cost": ("cost_usd",),
    "finish_reason": ("stop_reason",),
    "truncated": (),
    "details": (),
    "messages": ("traj", "trajectory", "conversation"),
    "tool_calls": ("tools_called",),
    "sources": ("retrieved", "retrieved_sources"),
    "components": (),
    "variant": (),
}


_DETAILS = ("messages", "tool_calls", "sources", "components")


@dataclass(frozen=True)
class Loaded:
    trials: pl.DataFrame  # Every column of `TRIAL_SCHEMA`, then the user's other columns.
    grades: pl.DataFrame  # Another tool's, as are the params.
    params: dict[str, Any]
    origin: Origin


def read_trials(source: Source, columns: names.Columns | None, variant: str | None) -> Loaded:
    table, found, origin = _read(source, columns)
    if not {"score", "output", "messages"} & found.keys() and not any(
        c.dtype.is_numeric() for c in table
    ):
        raise _missing("score", "neither scores nor outputs", table, origin)
    tidy = pl.DataFrame([_case_ids(found, table, origin), *_values(found, origin), *table])
    tidy, origin = _one_variant(tidy, found.get("variant"), variant, origin)
    trials = _completed(_numbered(tidy, origin), origin)
    if GRADES not in trials.columns:
        return Loaded(trials, pl.DataFrame(schema=GRADE_SCHEMA), {}, origin)
    kind = pl.List(pl.Struct({name: GRADE_SCHEMA[name] for name in ("check", *Grade._fields)}))
    grades = trials.select("case_id", "trial", trials[GRADES].str.json_decode(kind))
    grades = grades.explode(GRADES).unnest(GRADES).drop_nulls("check")
    return Loaded(trials.drop(GRADES, PARAMS), grades, json_in_cell(trials[PARAMS][0]), origin)


def variants_in(source: Source, columns: names.Columns | None) -> list[str]:
    found = _read(source, columns)[1]
    return (
        _variants(found["variant"]).unique(maintain_order=True).to_list()
        if "variant" in found
        else []
    )


def _read(
    source: Source, columns: names.Columns | None
) -> tuple[pl.DataFrame, dict[str, pl.Series], Origin]:
    """The user's own columns, and ours by name."""
    convert = partial(convert_results, label=str(path_of(source) or "The results"))
    table, origin = read_table(source, names.known_names(TRIAL_COLUMNS, columns), convert)
    if table.is_empty():
        raise InputError(f"{origin.label} has no trials. Give it a row for each trial.")
    names.check_columns(columns, TRIAL_COLUMNS, table.columns, origin.label)
    # Another tool's rows already have our names; anything else in them is a tag.
    aliases = dict.fromkeys(TRIAL_COLUMNS, ()) if GRADES in table.columns else TRIAL_COLUMNS
    own = [name for name in table.columns if name not in (GRADES, PARAMS)]
    matched = names.match_columns(own, aliases, columns, origin.label)
    details = _text(table[matched["details"]]).drop_nulls() if "details" in matched else ()
    if not all(map(is_details, details)):
        del matched["details"]
    others = [_extra(column, origin) for column in table if column.name not in matched.values()]
    found = {ours: table[theirs] for ours, theirs in matched.items()}
    if "output" in found and "messages" not in found:
        texts = _text(found["output"]).drop_nulls()
        if len(texts) and all(
            text[:1] == "[" and is_conversation(json_in_cell(text))
            for text in texts.head(1).append(texts.tail(1))
        ):
            found["messages"] = found.pop("output")
    return pl.DataFrame(others), found, origin


def _variants(column: pl.Series) -> pl.Series:
    return _text(column).str.strip_chars().fill_null("")


def _with_details(found: dict[str, pl.Series], origin: Origin) -> list[Output]:
    """Each row's output with its messages, tool calls, sources and components."""
    parts = {name: _text(found[name]) for name in ("output", *_DETAILS) if name in found}
    outputs = []
    for index, row in enumerate(pl.DataFrame(parts).iter_rows(named=True)):
        given = {name: json_in_cell(row[name]) for name in _DETAILS if row.get(name)}
        if isinstance(given.get("sources"), str):
            given["sources"] = [name.strip() for name in given["sources"].split("|")]
        try:
            outputs.append(Output(row.get("output"), **given))
        except (InputError, AttributeError, TypeError) as error:
            raise InputError(
                f"{origin.place(index)}: its {listed(given)} cannot be read ({error}). "
                f"If the column means something else, say columns={{{next(iter(given))!r}: None}}."
            ) from None
    return outputs


def error_text(errors: pl.Series) -> pl.Series:
    """An error column with null wherever it says, in any way, that nothing went wrong."""
    if errors.null_count() == errors.len():
        return errors.cast(pl.String)
    text = _text(errors)
    harmless = (
        text.str.strip_chars()
        .str.to_lowercase()
        .is_in([*MISSING, "false", "0", "0.0", "no", "ok", "[]", "{}"])
    )
    return text.set(harmless.fill_null(False), None)


def _missing(ours: str, lack: str, table: pl.DataFrame, origin: Origin) -> InputError:
    return InputError(
        f"{origin.label} has {lack} that can be told by name among its columns "
        f"({listed(table.columns, 12)}). Say which column it is: columns={{{ours!r}: ...}}."
    )


def _case_ids(found: dict[str, pl.Series], table: pl.DataFrame, origin: Origin) -> pl.Series:
    if "case_id" in found:
        ids = id_column(found["case_id"])
    elif "input" in found:
        inputs = input_column(found["input"])
        made = {text: id_from_input(text) for text in inputs.drop_nulls().unique()}
        ids = inputs.replace_strict(made, default=None, return_dtype=pl.String)
    else:
        raise _missing("case_id", "no case ids or inputs", table, origin)
    refuse_first(ids, ids.is_null(), origin, "is empty. Fill it in, or delete the row")
    return ids.alias("case_id")


def input_column(column: pl.Series) -> pl.Series:
    """Inputs in the spelling that golden sets give them."""
    text = _text(column)
    data = text.filter(text.str.starts_with("{") | text.str.starts_with("[")).unique()
    return text.replace({cell: Case("", json_in_cell(cell)).input_text() for cell in data})


def comparable_inputs(column: pl.Series) -> pl.Series:
    """Inputs without what tools differ in: outer spaces, and a name around a lone value."""
    text = input_column(column)
    lone = {
        cell: value
        for cell in text.filter(text.str.starts_with("{")).unique()
        if isinstance(value := json_in_cell(cell), dict) and len(value) == 1
    }
    bare = text.replace({cell: to_text(*value.values()) for cell, value in lone.items()})
    return bare.str.strip_chars().replace("null", None)  # A run may have come with no inputs.


def _values(found: dict[str, pl.Series], origin: Origin) -> list[pl.Series]:
    values: dict[str, pl.Series] = {
        name: _text(found[name]) for name in ("output", "details") if name in found
    }
    for name in found.keys() & {"score", "seconds", "cost", "truncated"}:
        values[name] = to_numbers(found[name], origin).cast(TRIAL_SCHEMA[name])
    for name in found.keys() & {"trial", "input_tokens", "output_tokens"}:
        values[name] = _whole_numbers(found[name], origin)
    if any(found[name].count() for name in _DETAILS if name in found):
        outputs = _with_details(found, origin)
        values["details"] = pl.Series([details_of(output) for output in outputs], dtype=pl.String)
        if "messages" in found:
            values.setdefault(
                "output",
                pl.Series([o.text if o.messages else None for o in outputs], dtype=pl.String),
            )
    if "error" in found:
        values["error"] = error_text(found["error"])
    if "input" in found:
        values["input"] = input_column(found["input"])
    if "finish_reason" in found:
        reasons = values["finish_reason"] = _text(found["finish_reason"])
        cut_off = [r for r in reasons.unique() if Output(finish_reason=r).truncated]
        values.setdefault("truncated", reasons.is_in(cut_off))
    return [column.alias(name) for name, column in sorted(values.items())]


def _whole_numbers(column: pl.Series, origin: Origin) -> pl.Series:
    if column.dtype.is_signed_integer():
        return column.cast(pl.Int64)
    numbers = to_numbers(column, origin, whole=True)
    wrong = (numbers != numbers.floor()) | (numbers.abs() > 2**53)
    refuse_first(column, wrong, origin, "is not a whole number. Correct it, or drop the column")
    return numbers.cast(pl.Int64)


def _text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return to_column(column.name, [v if v is None else to_text(v) for v in column.to_list()])
    return column.cast(pl.String)


def _extra(column: pl.Series, origin: Origin) -> pl.Series:
    """A column of the user's own, in one of the types that a workspace keeps."""
    if column.name in (*TRIAL_SCHEMA, *TRIAL_COLUMNS, "extras"):
        column = column.alias(f"loaded_{column.name}")
    if column.dtype in (pl.Boolean, pl.List(pl.String)):
        return column
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False)
    if column.dtype.is_numeric() or isinstance(column.dtype, pl.Duration):
        return to_numbers(column, origin)
    return _text(column) if origin.typed else _typed(column, origin)


def _typed(column: pl.Series, origin: Origin) -> pl.Series:
    """A text file's column as booleans or numbers, where every cell is one. `007` is not."""
    text = column.str.strip_chars()
    words = text.str.to_lowercase()
    if not text.count() or text.str.contains(r"^0\d|\d{16}$").any():
        return text
    if words.drop_nulls().is_in(["true", "false", "pass", "fail"]).all():
        return words.is_in(["true", "pass"])
    if not text.str.contains(r"\d").any():
        return text
    try:
        numbers = to_numbers(column, origin)
    except InputError:
        return text
    return numbers.cast(pl.Int64) if text.str.contains(r"^-?\d+$").all() else numbers


def _one_variant(
    trials: pl.DataFrame, variants: pl.Series | None, wanted: str | None, origin: Origin
) -> tuple[pl.DataFrame, Origin]:
    if variants is None:
        if wanted is not None:
            raise InputError(
                f"{origin.label} has no variant column. Leave variant= out, or name the column: "
                "columns={'variant': ...}."
            )
        return trials, origin
    variants = _variants(variants)
    present = variants.unique(maintain_order=True).to_list()
    if wanted is None and len(present) > 1:
        raise InputError(
            f"{origin.label} holds several variants: {listed(present, 12)}. "
            f"Load one at a time, as in variant={present[0]!r}."
        )
    if wanted is None:
        return trials, origin
    if str(wanted) not in present:
        raise InputError(
            f"{origin.label} has no variant {wanted!r}. {suggest(str(wanted), present)}"
        )
    rows = (variants == str(wanted)).arg_true()
    return trials[rows], origin.only(rows.to_list())


def _numbered(trials: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    if "trial" not in trials.columns:
        return trials.with_columns(trial=pl.int_range(pl.len(), dtype=pl.Int64).over("case_id"))
    numbers = trials["trial"]
    refuse_first(numbers, numbers.is_null(), origin, "is empty. Fill it in, or drop the column")
    refuse_repeats(trials["case_id"], numbers, origin)
    return trials


def refuse_repeats(ids: pl.Series, numbers: pl.Series, origin: Origin) -> None:
    """A trial counted twice would make the noise look smaller than it is."""
    keys = pl.DataFrame({"id": ids, "number": numbers})
    if keys.hash_rows().n_unique() == keys.height:
        return
    repeats = keys.select(~pl.struct("id", "number").is_first_distinct()).to_series()
    if repeats.any():
        row = repeats.arg_true()[0]
        first = (ids.eq_missing(ids[row]) & numbers.eq_missing(numbers[row])).arg_true()[0]
        raise InputError(
            f"{origin.place(row)}: trial {numbers[row]} of case {ids[row]!r} is already on "
            f"{origin.position(first)}. Delete the copy; if the rows hold several runs, split them."
        )


def _completed(trials: pl.DataFrame, origin: Origin) -> pl.DataFrame:
    had_outputs = "output" in trials.columns
    absent = [pl.lit(None, kind).alias(n) for n, kind in TRIAL_SCHEMA.items() if n not in trials]
    trials = trials.with_columns(absent)
    is_fine = pl.col("error").is_null()
    if trials["error"].count():
        trials = trials.with_columns(score=pl.when(is_fine).then("score"))
    if had_outputs and not origin.typed:  # An empty cell is an empty answer.
        trials = trials.with_columns(
            output=pl.coalesce("output", pl.when(is_fine).then(pl.lit("")))
        )
    return trials.select(*TRIAL_SCHEMA, *(c for c in trials if c.name not in TRIAL_SCHEMA))
