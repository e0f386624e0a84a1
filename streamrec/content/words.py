"""Text to words, in any script."""

import unicodedata

import regex

# Scripts that put no spaces between words, and Korean, which joins particles to them.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
_SPACELESS = rf"[[{_SYLLABIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]&&\w]"
SYLLABLE = regex.compile(f"[{_SYLLABIC}]")
CHARACTER = regex.compile(rf"{_SPACELESS}\p{{M}}*", regex.VERSION1)
# With the signs that tell C++ and C# from C.
WORD = regex.compile(r"\w++(?:(?:\+\+|#)(?!\w))?")


def folded(text: str) -> str:
    """Normalise text: fold case and width, and drop soft hyphens and the dot of Turkish İ."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return text.replace("\xad", "").replace("i\u0307", "i").replace("_", " ")


def has_spaceless(text: str) -> bool:
    return not text.isascii() and CHARACTER.search("".join(set(text))) is not None


def units(text: str) -> list[str]:
    """Words, or single characters where nothing shows the end of a word."""
    text = folded(text)
    return WORD.findall(CHARACTER.sub(r" \g<0> ", text) if has_spaceless(text) else text)
