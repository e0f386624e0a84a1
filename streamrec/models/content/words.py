"""Text to words, in any script."""

import unicodedata

import regex

# Scripts that put no spaces between words, and Korean, which joins particles to them.
SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
SPACELESS = rf"[[{SYLLABIC}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]&&\w]"
CHARACTER = rf"{SPACELESS}\p{{M}}*"
# With the signs that tell C++ and C# from C.
WORD = rf"[\w--{SPACELESS}--_]+(?:(?:\+\+|#)(?!\w))?"

_UNITS = regex.compile(f"{WORD}|{CHARACTER}", regex.VERSION1)


def folded(text: str) -> str:
    """Without case, width, soft hyphens, and the dot that folding leaves on Turkish İ."""
    return (
        unicodedata.normalize("NFKC", text).casefold().replace("\xad", "").replace("i\u0307", "i")
    )


def units(text: str) -> list[str]:
    """Words, or single characters where nothing shows the end of a word."""
    return _UNITS.findall(folded(text))
