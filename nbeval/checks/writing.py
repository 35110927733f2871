"""Checks for prose that reads as if a machine wrote it."""

import re
import statistics

from nbeval.checks.builtin import builtin, phrases_of, require_at_least
from nbeval.checks.check import Test
from nbeval.checks.matching import Phrase, folded, sentences_in, without_code
from nbeval.records.errors import clip, listed
from nbeval.records.grade import PASS, Grade, fail

_STOCK = re.compile(
    r"\b(?:delv(?:e|es|ed|ing) (?:into|deeper)|(?:rich |vibrant )?tapestry of|a testament to"
    r"|game[- ]chang(?:er|ing)"
    r"|in today's (?:fast-paced|digital|ever-changing|modern)"
    r"|ever-(?:evolving|changing) (?:world|landscape)"
    r"|navigat(?:e|ing) the (?:complexit|landscape|world of)\w*|in the realm of|embark on a journey"
    r"|(?:unlock|unleash|harness)(?:s|es|ing)? the (?:full |true )?(?:power|potential)"
    r"|plays? a (?:crucial|pivotal|vital) role"
    r"|it(?:'s| is) (?:worth noting|important to (?:note|remember))|let's (?:dive|unpack)"
    r"|deep dive into"
    r"|as an ai(?: language model)?|i hope this helps|great question|look no further|buckle up"
    r"|let that sink in"
    r"|to the next level|here's the (?:thing|kicker)|in conclusion|seamlessly|a myriad of"
    # Constructions: the denied straw man, the padded pair, the flattered audience, the staged
    # reveal.
    r"|(?:it|this|that)(?:'s not| is not| isn't) (?:just |only "
    r"|merely )?[^.!?;,]{1,60}[.,;:-]+ ?(?:it|this|that)(?:'s| is) "
    r"|not (?:just|only|merely) [^.!?]{1,80}?but (?:also )?"
    r"|whether you're an? [^.!?]{1,60}? or "
    r"|the (?:result|catch|best part|secret|kicker|takeaway|twist)\?"
    r"|no \w+(?: \w+)?[.,] no \w+(?: \w+)?[.,] just )"
)


@builtin()
def no_stock_phrases(extra: str | list[str] | None = None, *, allowed: int = 0) -> Test:
    """At most `allowed` stock phrases and constructions of machine prose; `extra` adds your own.

    >>> no_stock_phrases()("It's not a cache, it's a mindset.").reason
    'has "it\\'s not a cache, it\\'s"'
    """
    require_at_least(0, allowed=allowed)
    own = [] if extra is None else [(text, Phrase(folded(text))) for text in phrases_of(extra)]

    def test(output: str) -> Grade:
        text = folded(without_code(output))
        found = [*_STOCK.findall(text), *(name for name, phrase in own if phrase.is_in(text))]
        return (
            PASS if len(found) <= allowed else fail(f"has {listed(repr(clip(f)) for f in found)}")
        )

    return test


@builtin()
def varied_sentences(spread: float = 0.25, *, sentences: int = 5) -> Test:
    """Sentence lengths vary: their standard deviation is at least `spread` times their mean.

    A text of fewer than `sentences` sentences is too short to drone, and passes.
    """
    require_at_least(0, spread=spread)
    require_at_least(2, sentences=sentences)

    def test(output: str) -> Grade:
        sizes = [len(sentence.split()) for sentence in sentences_in(without_code(output))]
        if len(sizes) < sentences or statistics.stdev(sizes) >= spread * statistics.fmean(sizes):
            return PASS
        return fail(f"its {len(sizes)} sentences all have {min(sizes)} to {max(sizes)} words")

    return test
