"""Key phrases: what stands for entities where there is no dictionary.

They are the words that are not stop words, and the pairs of them that come more than once. In
scripts without spaces they are overlapping runs of a few characters, as in search engines.
"""

from collections import Counter
from itertools import pairwise

import regex
import stopwordsiso

from streamrec.models.content.words import CHARACTER, SPACELESS, SYLLABIC, WORD, folded

# Punctuation is a token too, so that no pair spans it.
_TOKENS = regex.compile(rf"{WORD}|[^\w \t\-]|_", regex.VERSION1)
_RUNS = regex.compile(rf"(?:{CHARACTER})+", regex.VERSION1)
_CHARACTERS = regex.compile(CHARACTER, regex.VERSION1)
_HAS_RUNS = regex.compile(SPACELESS, regex.VERSION1)
_SYLLABIC = regex.compile(f"[{SYLLABIC}]")
# Japanese writes its grammar in hiragana.
_GRAMMAR = regex.compile(r"\p{Hiragana}+")
_LONGEST_WORD = 24

_STOP_WORDS = [
    frozenset(map(folded, stopwordsiso.stopwords(language)))
    for language in sorted(stopwordsiso.langs())
]
_ANY_STOP_WORD = frozenset().union(*_STOP_WORDS)


def key_phrases(text: str) -> Counter[str]:
    """How often each comes."""
    text, grams = folded(text), []
    if not text.isascii() and _HAS_RUNS.search(text):
        grams = [gram for run in _RUNS.findall(_GRAMMAR.sub("\n", text)) for gram in _grams(run)]
        text = _RUNS.sub("\n", text)
    tokens = _TOKENS.findall(text)
    distinct = set(tokens)
    words = {word for word in distinct - _stop_words(distinct) if _could_be_key(word)}

    counts = Counter(filter(words.__contains__, tokens))
    pairs = Counter(pair for pair in pairwise(tokens) if pair[0] in words and pair[1] in words)
    counts.update({" ".join(pair): count for pair, count in pairs.items() if count > 1})
    counts.update(gram for gram in grams if gram not in _ANY_STOP_WORD)
    return counts


def _stop_words(words: set[str]) -> set[str]:
    """Those of the language that has the most of them."""
    suspects = words & _ANY_STOP_WORD
    return max((suspects & language for language in _STOP_WORDS), key=len)


def _could_be_key(word: str) -> bool:
    return 1 < len(word) <= _LONGEST_WORD and not word.isdecimal()


def _grams(run: str) -> list[str]:
    characters = _CHARACTERS.findall(run)
    # A letter says less than a syllable.
    size = 2 if _SYLLABIC.match(run) else 3
    grams = (
        "".join(characters[at : at + size]) for at in range(max(len(characters) - size, 0) + 1)
    )
    return [gram for gram in grams if len(gram) <= _LONGEST_WORD]
