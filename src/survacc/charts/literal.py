"""Users' text in a form that Vega, SVG and HTML all show as it is."""

import re

# XML forbids these, and the PNG renderer ends the process when it meets one.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LINE_BREAK = re.compile(r"[\t\n\r\u2028\u2029]+")
# Altair writes the chart into a page's script unescaped, where a browser acts on these.
_TAG = re.compile(r"<(?=/?script|!--)", re.IGNORECASE)
# Vega compiles a title to JavaScript, and takes these strings for names.
_KEYWORD = re.compile(
    r"if|constructor|valueOf|to(Locale)?String|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|__(proto|(define|lookup)[GS]etter)__"
)


def literal(text: str) -> str:
    """Control characters are spelled out, as in `\\x0b`. The other changes cannot be seen."""
    text = _LINE_BREAK.sub(" ", text)
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    text = _TAG.sub("<\N{ZERO WIDTH NON-JOINER}", text).strip()
    return f"{text} " if _KEYWORD.fullmatch(text) else text
