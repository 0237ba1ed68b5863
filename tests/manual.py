"""Access to the manual's pages, for the tests that run its examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def extract_examples(page):
    """Return the source of each `python` code block in the Markdown file `page`."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
