"""Text for a standard output whose encoding is not Unicode, such as a pipe on Windows."""

from __future__ import annotations

import sys

ASCII_SUBSTITUTES = {
    "∂": "partial ",  # "d" would make it a total derivative
    "−": "-",
    "×": "*",
    "·": "*",
    "²": "^2",
    "³": "^3",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "±": "+/-",
    "∞": "inf",
    "…": "...",
    "○": "[ ]",
    "✓": "[v]",
    "✗": "[x]",
}


def make_printable(text: str) -> str:
    """Return `text` with ASCII in place of each character that `sys.stdout` cannot encode.

    A character that is not in `ASCII_SUBSTITUTES` becomes a backslash escape.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    substitutes = {
        ord(character): substitute
        for character, substitute in ASCII_SUBSTITUTES.items()
        if not character.encode(encoding, "ignore")
    }
    return text.translate(substitutes).encode(encoding, "backslashreplace").decode(encoding)
