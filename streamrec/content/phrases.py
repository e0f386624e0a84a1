"""Key phrases: what stands for entities where there is no dictionary.

They are the words that are not stop words, and the pairs of them that come more than once. In
scripts without spaces they are overlapping runs of a few characters, as in search engines.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise

import regex
import stopwordsiso

from streamrec.content.words import CHARACTER, SYLLABLE, WORD, folded, has_spaceless

# Punctuation is a token too, so that no pair spans it.
_TOKENS = regex.compile(rf"{WORD.pattern}|[^ \t\-]")
_RUNS = regex.compile(rf"(?:{CHARACTER.pattern})+", regex.VERSION1)
# Japanese writes its grammar in hiragana.
_GRAMMAR = regex.compile(r"\p{Hiragana}+")
_LONGEST_WORD = 24
# Stop words that it takes to tell a language.
_LANGUAGE_SAMPLE = 24


def _possible_keys(words: Iterable[str]) -> frozenset[str]:
    return frozenset(one for one in words if 1 < len(one) <= _LONGEST_WORD and not one.isdecimal())


_STOP_WORDS = [
    _possible_keys(map(folded, stopwordsiso.stopwords(language)))
    for language in sorted(stopwordsiso.langs())
]
_ANY_STOP_WORD = frozenset().union(*_STOP_WORDS)


def key_phrases(text: str) -> Counter[str]:
    """Count the key phrases of a text."""
    text, grams = folded(text), []
    if has_spaceless(text):
        grams = [gram for run in _RUNS.findall(_GRAMMAR.sub("\n", text)) for gram in _grams(run)]
        text = _RUNS.sub("\n", text)
    tokens = _TOKENS.findall(text)
    words = _possible_keys(set(tokens) - _stop_words(tokens))

    counts = Counter(filter(words.__contains__, tokens))
    pairs = Counter(filter(words.issuperset, pairwise(tokens)))
    counts.update({" ".join(pair): count for pair, count in pairs.items() if count > 1})
    counts.update(gram for gram in grams if gram not in _ANY_STOP_WORD)
    return counts


def _stop_words(tokens: list[str]) -> frozenset[str]:
    """The stop words of the text's language, which is guessed from the first few in it."""
    candidates = filter(_ANY_STOP_WORD.__contains__, dict.fromkeys(tokens))
    sample = set(islice(candidates, _LANGUAGE_SAMPLE))
    return max(_STOP_WORDS, key=lambda language: len(sample & language))


def _grams(run: str) -> list[str]:
    characters = CHARACTER.findall(run)
    # A letter says less than a syllable.
    size = 2 if SYLLABLE.match(run) else 3
    starts = range(max(len(characters) - size, 0) + 1)
    grams = ("".join(characters[at : at + size]) for at in starts)
    return [gram for gram in grams if len(gram) <= _LONGEST_WORD]
