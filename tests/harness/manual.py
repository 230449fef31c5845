"""The manual's pages, and the examples in them."""

import re

from tests.harness.basics import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())


def blocks(language, text=MANUAL):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
