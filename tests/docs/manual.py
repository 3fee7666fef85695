"""The manual's pages, with their links, headings and code blocks.

A block that cannot run here follows a comment, `<!-- not run: why -->` or, for C++,
`<!-- only compiled: why -->`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@dataclass
class Block:
    language: str
    code: str
    excuse: str | None


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def blocks_of(page):
    blocks, excuse = [], None
    for token in tokens_of(page):
        if token.type == "fence":
            blocks.append(Block(token.info, token.content, excuse and excuse[1]))
        excuse = re.match(r"<!-- (not run|only compiled): \S", token.content)
    return blocks


def code_of(page, language):
    return [x.code for x in blocks_of(page) if x.language == language and not x.excuse]


def pages_with(language):
    return [page for page in PAGES if code_of(page, language)]


def links_of(page):
    children = [child for token in tokens_of(page) for child in token.children or ()]
    return [
        x.attrs.get("href") or x.attrs["src"] for x in children if x.type in ("link_open", "image")
    ]


def anchors_of(page):
    """As GitHub makes them."""
    tokens = tokens_of(page)
    titles = [tokens[i + 1].content for i, x in enumerate(tokens) if x.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
