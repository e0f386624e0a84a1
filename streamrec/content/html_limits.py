"""Refusing the HTML that would hold up its parser, without parsing it.

libxml2 takes quadratic time in the attributes of one tag, and cannot be interrupted.
"""

import re

from streamrec.errors import Rejected

MAX_ATTRIBUTES = 1000

# As the HTML standard's tokenizer reads them. Nothing backtracks, so a search takes linear time.
_SPACE = r" \t\n\f\r"
_VALUE = rf"""(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+)"""
_ATTRIBUTE = rf"[{_SPACE}/]*+[^{_SPACE}/>][^{_SPACE}/>=]*+(?:[{_SPACE}]*+=[{_SPACE}]*+{_VALUE})?+"
_HOLD_TEXT = "script|style|title|textarea|xmp|iframe|noembed|noframes"
_MARKUP = re.compile(
    rf"""<(?:
        !(?=--) .*? (?:--!?>|\Z)
      | (?:[!?]|/(?![a-z])) [^>]*+
      | (?: (?P<holder>{_HOLD_TEXT})(?=[{_SPACE}/>]) | /?[a-z][^{_SPACE}/>]*+ )
        (?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}+
        (?P<excess>{_ATTRIBUTE})?
        (?(holder) (?: [{_SPACE}]*+> (?:[^<]++|<(?!/(?P=holder)[{_SPACE}/>]))*+ )? )
    )""",
    re.ASCII | re.DOTALL | re.IGNORECASE | re.VERBOSE,
)


def check_tags(html: str) -> None:
    """Raise `Rejected` for a tag with too many attributes. Scripts and comments have no tags."""
    for found in _MARKUP.finditer(html):
        if found["excess"]:
            line = html.count("\n", 0, found.start()) + 1
            raise Rejected(
                f"too many attributes: a tag on line {line} of the HTML has over {MAX_ATTRIBUTES:,}"
            )
