"""Checks of what was retrieved, and of what was cited."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from nbeval.checks.builtin import builtin, phrases_of, require_at_least
from nbeval.checks.check import FromCase, Test, WhenNegated
from nbeval.checks.matching import folded, without_code
from nbeval.records.errors import clip, listed
from nbeval.records.grade import NOT_ASKED, PASS, Grade, fail
from nbeval.records.output import Output
from nbeval.records.values import to_text

_NAME_FIELDS = ("id", "source", "name", "title", "url", "uri", "path", "file", "filename", "doc_id")
_CITATION = re.compile(
    r"\[(?P<text>[^\[\]\n]{1,200})\]\((?P<link>[^()\s]{1,500})\)"
    r"|[\[【]\^?(?P<bracket>[^\[\]【】\n]{1,200})[\]】]"
    r"|\((?:sources?|see|ref): ?(?P<aside>[^()\n]{1,200})\)"
    r"|^[#*_ ]*(?:sources?|references):?[*_:]*\n+(?P<items>(?: *(?:[-*]|\d+\.) [^\[\n]+\n?)+)"
    r"|(?P<address>https?://[^\s<>()\[\]]+)"
    r"|(?:^|(?<=[.!?] ))[*_]*sources?:[*_]* (?P<line>[^\[\n]{1,200})$",
    re.IGNORECASE | re.MULTILINE,
)
_NOT_A_CITATION = re.compile(
    r"[\W_x]*|sic|citation needed|none|n/a|(?:insert|your|no) .*|redacted|hidden|name|date"
    r"|(?:mailto|tel):.*"
)
_NUMBERS = re.compile(
    r"(?:(?:source|doc|document|ref):? ?)?(\d{1,4})(?: ?- ?(\d{1,4}))?(?:(?::\d+)?†.*)?"
)
_NO_SOURCES = Grade("error", None, "the output has no sources; report them with nb.Output")


@builtin()
def cites(source: str | list[str] | None = None) -> Test:
    """The output cites something, or each named source; and nothing that was not retrieved.

    >>> cites()(Output("Yes [1, 9].", sources=["lease.md", "rules.md"])).reason
    'cites 9, which was not among the 2 retrieved'
    """
    wanted = [] if source is None else phrases_of(source)

    def test(output: Output) -> Grade:
        cited, invented = _citations(output)
        return _invented(invented, output) if invented else test_cited(output, cited)

    def test_cited(output: Output, cited: list[str]) -> Grade:
        text = folded(output)
        # A file's name or an id points to its source even without brackets.
        missing = [
            name
            for name in wanted
            if not any(_names(citation, folded(name)) for citation in cited)
            and not (re.search(r"\w[._/#-]\w", name) and _names(text, folded(name)))
        ]
        if missing:
            return fail(f"does not cite {listed(missing)}")
        return PASS if wanted or cited else fail("cites nothing")

    # "Must not cite" is not met by inventing a further citation.
    return WhenNegated(
        test, lambda output: test_cited(output, [c for own in _citations(output) for c in own])
    )


@builtin()
def cites_only_retrieved() -> Test:
    """Whatever the output cites was retrieved. Citing nothing passes."""

    def test(output: Output) -> Grade:
        if output.sources is None:
            return _NO_SOURCES
        invented = _citations(output)[1]
        return _invented(invented, output) if invented else PASS

    return test


@builtin(apart=True)
def retrieved(source: str | list[str] | None = None, *, k: int | None = None) -> Test | FromCase:
    """The source, or any of several, is among the first `k` retrieved. Its mean is the hit rate.

    Without `source`, it is the case's own.
    """
    require_at_least(1, k=k)

    def verdict(wanted: list[str], rank: int | None) -> Grade:
        if rank is not None and (k is None or rank <= k):
            return PASS
        return fail(
            f"{listed(wanted)} was {f'retrieved at place {rank}' if rank else 'not retrieved'}"
        )

    return _by_rank(source, verdict)


@builtin(apart=True)
def reciprocal_rank(source: str | list[str] | None = None) -> Test | FromCase:
    """A score: 1 if the source was retrieved first, 1/2 if second, and 0 if not at all."""
    return _by_rank(source, lambda _, rank: Grade(None, 1 / rank if rank else 0.0))


def if_sources_reported(test: Test) -> Test:
    return lambda output: NOT_ASKED if output.sources is None else test(output)


def _by_rank(
    source: str | list[str] | None, verdict: Callable[[list[str], int | None], Grade]
) -> Test | FromCase:
    def make(given: Any) -> Test:
        wanted = phrases_of(
            [to_text(name) for name in (given if isinstance(given, list) else [given])]
        )

        def test(output: Output) -> Grade:
            if output.sources is None:
                return _NO_SOURCES
            ranks = (
                rank
                for rank, names in enumerate(_source_names(output.sources), 1)
                if any(_is_source(name, folded(own)) for name in names for own in wanted)
            )
            return verdict(wanted, next(ranks, None))

        return test

    return FromCase("source", make) if source is None else make(source)


def _invented(invented: list[str], output: Output) -> Grade:
    names = listed(clip(name, 40) for name in invented)
    return fail(f"cites {names}, which was not among the {len(output.sources or ())} retrieved")


def _source_names(sources: Sequence[Any]) -> list[list[str]]:
    """What each source may be called. It is an id, or a document with its metadata."""
    found = []
    for source in sources:
        source = source[0] if isinstance(source, list) and source else source  # (document, score)
        fields = source if isinstance(source, dict) else {"id": source}
        fields = fields | (fields["metadata"] if isinstance(fields.get("metadata"), dict) else {})
        names = [fields[key] for key in _NAME_FIELDS if fields.get(key) is not None]
        found.append([folded(to_text(name)) for name in names])
    return found


def _names(text: str, name: str) -> bool:
    """Whether `text` holds `name` whole: docs/lease.md#rent holds lease.md, kb-12 not kb-1."""
    return name in text and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text))


def _is_source(name: str, wanted: str) -> bool:
    """Whether `name` is `wanted`, give or take its folder, its ending and a place within it."""
    return bool(re.search(rf"(?:^|/){re.escape(wanted)}(?:\.[a-z]{{2,4}})?(?:$|[#?,:])", name))


def _citations(output: Output) -> tuple[list[str], list[str]]:
    """The names of what is cited, and the citations that point to nothing retrieved."""
    sources = None if output.sources is None else _source_names(output.sources)
    cited: list[str] = []
    invented: list[str] = []
    for match in _CITATION.finditer(without_code(output)):
        items = match["items"] and re.sub(r"(?m)^ *(?:[-*]|\d+\.) ", ";", match["items"])
        named = (match[kind] for kind in ("link", "bracket", "aside", "line", "address"))
        whole = folded(next(filter(None, named), items)).strip(".,; ")
        if _NOT_A_CITATION.fullmatch(whole):
            continue
        if sources is None:
            cited += [whole, folded(match["text"] or "")] * (whole != "0")  # As in items[0].
            continue
        is_one = any(
            name in (whole, folded(match["text"] or "")) for names in sources for name in names
        )
        for part in [whole] if is_one or match["link"] else _parts(whole):
            found = _resolved(part, sources)
            cited += [part, *found] * bool(found)
            invented += [part] * (not found)
    return cited, invented


def _parts(citation: str) -> list[str]:
    """The sources in "1, 3-4" or "a.md; b.md, page 2". A page or section is not one."""
    parts = [part.strip() for part in re.split(r"[,;]| and ", citation) if part.strip()]
    return [
        p for p in parts if not re.match(r"(?:pp?\.|pages?|sections?|§|para\w*|lines?) ?\d", p)
    ] or parts


def _resolved(citation: str, sources: list[list[str]]) -> list[str]:
    """The names of the retrieved sources that a citation points to."""
    numbers = _NUMBERS.fullmatch(citation)
    named = [
        name
        for names in sources
        if any(
            n == citation
            or (
                not numbers
                and (
                    _names(n, citation) or _names(citation, n) or PurePosixPath(n).stem == citation
                )
            )
            for n in names
        )
        for name in names
    ]
    if named or not numbers:
        return named
    first, last = int(numbers[1]), int(numbers[2] or numbers[1])
    if not 1 <= first <= last <= len(sources):
        return []
    return [citation, *(name for names in sources[first - 1 : last] for name in names)]
