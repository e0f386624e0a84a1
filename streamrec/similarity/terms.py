"""Turns entries' titles, categories and descriptions into hashed terms, in any script.

A *term* is one word of 32 bits: a hash of its text, above four bits that count its mentions.
No language is assumed. Common words are left to inverse document frequency, and inflections and
compounds meet through the beginnings and ends of a title's words.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from streamrec.content.features import Features
from streamrec.content.words import CHARACTER, SYLLABLE, WORD, folded
from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import mix
from streamrec.state.arrays import I64, U32, Bytes
from streamrec.state.rows import find

MAX_TERMS = 64
COUNT_BITS = 4
MAX_COUNT = (1 << COUNT_BITS) - 1
# Field weights: what a mention counts for, where one in the body counts 1.
_CATEGORY, _TITLE, _TAG, _PAIR, _FRAGMENT = MAX_COUNT, 4, 4, 4, 1
# How many terms there may be after each part, so that a long one leaves space for the next.
_AFTER_CATEGORIES, _AFTER_TITLE, _AFTER_TAGS, _AFTER_FRAGMENTS = 8, 32, 48, 56
_FRAGMENT_LENGTH = 5

# Classes of characters. In a script without spaces, terms are n-grams, and n is the class's number.
_UNKNOWN, _LETTER, _SYLLABIC, _SPACELESS, _SEPARATOR = range(5)
_SCRIPT = 7
_DIGIT = 8 | _LETTER


class Terms(NamedTuple):
    """The terms of some entries."""

    terms: U32  # by entry
    sizes: I64


class _Text(NamedTuple):
    """The entries' folded text. Each has the parts title, body, categories and tags."""

    characters: U32
    classes: Bytes  # by code point
    bounds: I64  # of all parts
    labels: I64  # by entry: how many categories, and how many tags


def terms_of(entries: Sequence[Features]) -> Terms:
    """The first `MAX_TERMS` distinct terms of each entry."""
    parts = [
        folded(part) if part else ""
        for one in entries
        for part in (one.title, one.body, *one.categories, *one.tags)
    ]
    characters = np.frombuffer(bytearray("".join(parts), "utf-32-le"), np.uint32)
    classes = _classes()
    for character in np.unique(characters[classes.take(characters) == _UNKNOWN]).tolist():
        classes[character] = _class_of(chr(character))
    labels = np.array([(len(one.categories), len(one.tags)) for one in entries], np.int64)
    text = _Text(characters, classes, np.cumsum([0, *map(len, parts)]), labels.reshape(-1, 2))
    found = Terms(np.zeros((len(entries), MAX_TERMS), np.uint32), np.zeros(len(entries), np.int64))
    _tokenise(text, found, np.zeros(MAX_TERMS, np.uint32))
    return found


@cache
def _classes() -> Bytes:
    """The class of each code point, filled in as they are met."""
    return np.zeros(0x110000, np.uint8)


def _class_of(character: str) -> int:
    if CHARACTER.match(character):
        return _SYLLABIC if SYLLABLE.match(character) else _SPACELESS
    if WORD.match(character):
        return _DIGIT if character.isdecimal() else _LETTER
    return _SEPARATOR


class _Bag(NamedTuple):
    """One entry's terms while they are collected."""

    keys: U32
    counts: U32
    size: I64


@kernel
def _tokenise(text: _Text, found: Terms, counts: U32) -> None:
    part = 0
    for entry in range(len(found.sizes)):
        bag = _Bag(found.terms[entry], counts, found.sizes[entry : entry + 1])
        title = text.characters[text.bounds[part] : text.bounds[part + 1]]
        body = text.characters[text.bounds[part + 1] : text.bounds[part + 2]]
        first_tag = part + 2 + text.labels[entry, 0]
        end = first_tag + text.labels[entry, 1]

        # All its categories together are a term too, which is rarer than any of them.
        together = np.uint64(0)
        for category in range(part + 2, first_tag):
            together += _hash_part(text, category)
        _add(bag, together, _CATEGORY, _AFTER_CATEGORIES * (text.labels[entry, 0] > 1))
        for category in range(part + 2, first_tag):
            _add(bag, _hash_part(text, category), _CATEGORY, _AFTER_CATEGORIES)
        _add_words(bag, title, text.classes, _TITLE, _AFTER_TITLE)
        for tag in range(first_tag, end):
            _add(bag, _hash_part(text, tag), _TAG, _AFTER_TAGS)
        _add_fragments(bag, title, text.classes)
        _add_words(bag, body, text.classes, 1, MAX_TERMS)

        for at in range(bag.size[0]):
            bag.keys[at] = bag.keys[at] << COUNT_BITS | min(counts[at], MAX_COUNT)
        part = end


@jitable
def _add_words(bag: _Bag, text: U32, classes: Bytes, count: int, limit: int) -> None:
    """Add the text's words, or its character n-grams in a script without spaces."""
    stop = 0
    while stop < len(text):
        start, script = stop, classes[text[stop]] & _SCRIPT
        stop = _end_of_run(text, classes, start)
        if script != _SEPARATOR:
            length = stop - start if script == _LETTER else min(int(np.int64(script)), stop - start)
            for at in range(start, stop - length + 1):
                _add(bag, _hash(text[at : at + length]), count, limit)


@jitable
def _add_fragments(bag: _Bag, title: U32, classes: Bytes) -> None:
    """Add a title's word bigrams, and its words' prefixes and suffixes in place of stemming."""
    stop, previous = 0, np.uint64(0)
    while stop < len(title):
        start, script = stop, classes[title[stop]] & _SCRIPT
        stop = _end_of_run(title, classes, start)
        word = title[start:stop]
        if script == _SYLLABIC:
            for at in range(len(word)):
                _add(bag, _hash(word[at : at + 1]), _FRAGMENT, _AFTER_FRAGMENTS)
        elif script == _LETTER:
            if previous:
                _add(bag, mix(previous) + _hash(word), _PAIR, _AFTER_FRAGMENTS)
            previous, has_digit = _hash(word), False
            for character in word:
                has_digit |= classes[character] == _DIGIT
            if len(word) >= _FRAGMENT_LENGTH - 1 and not has_digit:
                _add(bag, _hash(word[:-1]), _FRAGMENT, _AFTER_FRAGMENTS)
            if len(word) >= _FRAGMENT_LENGTH + 2 and not has_digit:
                _add(bag, _hash(word[:_FRAGMENT_LENGTH]), _FRAGMENT, _AFTER_FRAGMENTS)
                _add(bag, _hash(word[-_FRAGMENT_LENGTH:]), _FRAGMENT, _AFTER_FRAGMENTS)


@jitable
def _add(bag: _Bag, digest: np.uint64, count: int, limit: int) -> None:
    """Count a mention. A new term is taken only while there are fewer than `limit`."""
    key, size = int(np.int64(digest >> np.uint64(32 + COUNT_BITS))), bag.size[0]
    at = find(bag.keys[:size], key)
    if at >= 0:
        bag.counts[at] += count
    elif size < limit:
        bag.keys[size], bag.counts[size], bag.size[0] = key, count, size + 1


@jitable
def _hash_part(text: _Text, part: int) -> np.uint64:
    return _hash(text.characters[text.bounds[part] : text.bounds[part + 1]])


@jitable
def _end_of_run(text: U32, classes: Bytes, start: int) -> int:
    script, stop = classes[text[start]] & _SCRIPT, start + 1
    while stop < len(text) and classes[text[stop]] & _SCRIPT == script:
        stop += 1
    return stop


@jitable
def _hash(text: U32) -> np.uint64:
    state = np.uint64(0xCBF29CE484222325)
    for character in text:
        state = (state ^ np.uint64(character)) * np.uint64(0x100000001B3)
    return mix(state)
