"""The pages of the manual, and the code blocks, links and headings in them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"(?:<!-- not run: (?P<excuse>[^\n]+) -->\n+)?^```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S
)


class Block(NamedTuple):
    """A fenced block. `excuse` is the reason in the comment `<!-- not run: REASON -->` before it."""

    place: str
    language: str
    code: str
    excuse: str | None

    def commands(self):
        """The words of each line of a shell block."""
        lines = (shlex.split(line, comments=True) for line in self.code.replace("\\\n", " ").splitlines())
        return [words for words in lines if words]


def blocks(page):
    """The `sh` and `python` blocks of a page, in order."""
    text = page.read_text("utf-8")
    return [
        Block(f"{page.name}:{len(text[: found.start('code')].splitlines())}", **found.groupdict())
        for found in _BLOCK.finditer(text)
        if found["language"] in ("sh", "python")
    ]


def _prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each relative link and picture. The anchor may be empty."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [((page.parent / path).resolve() if path else page.resolve(), anchor) for path, _, anchor in parts]


def guides():
    """The pages in the README's table of guides."""
    table = PAGES[0].read_text("utf-8").split("| Read this guide |")[1].split("\n\n")[0]
    return [ROOT / path for path in re.findall(r"\]\(([^)]+)\)", table)]


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", _prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
