"""The paragraphs of a long prompt that bear most on one tool. They are chosen by words alone."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from approvals.arguments.kinds import words_of

_MOST, _STEM, _LONGEST = 8, 5, 1_500
_BREAK = re.compile(r"\n\s*\n|\n(?=#|[-*] |[0-9]+\. )")


def about(prompt: str, tool: str, arguments: Iterable[str]) -> list[str]:
    """A rare word counts for more than a common one, and a heading counts for all under it."""
    weights = dict.fromkeys(_stems(" ".join(arguments)), 1) | dict.fromkeys(_stems(tool), 3)
    paragraphs: list[tuple[str, set[str], set[str]]] = []
    heading: set[str] = set()
    for text in filter(None, map(str.strip, _BREAK.split(prompt))):
        if text.startswith("#"):
            heading = _stems(text.partition("\n")[0])
        if len(text) <= _LONGEST and not re.fullmatch("#.*", text):
            paragraphs.append((text, _stems(text), heading))
    spread = Counter(stem for _, own, above in paragraphs for stem in own | above)

    def score(stems: set[str]) -> float:
        return sum(weights[s] * math.log(len(paragraphs) / spread[s]) for s in stems & {*weights})

    scores = {text: score(own) + score(above) for text, own, above in paragraphs}
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST]
    return [text for text in scores if text in best and 3 * scores[text] > scores[best[0]]]


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in words_of(text) if len(word) > 2}
