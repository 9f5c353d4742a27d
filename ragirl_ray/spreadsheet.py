"""Users' text in a CSV file: a leading apostrophe stops a spreadsheet from running it."""

import re

# Signs alone and signed numbers, however they are written, are no formulas.
_HARMLESS = r"[-+/]+\Z|[-+][\d.,' %$€£¥]*([eE][-+]?\d+)?\Z"
_FORMULA = re.compile(rf"'*([\t\r]|\s*(?!{_HARMLESS})[-+=@])")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The inverse of `guarded`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
