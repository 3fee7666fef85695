"""What the manual points to exists, and so does what points to the manual."""

import re
import subprocess

import pytest
from manual import PAGES, ROOT, anchors_of, links_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_reach_a_file_and_a_heading(page):
    for link in links_of(page):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


# The changelog also names what is gone.
@pytest.mark.parametrize("page", [x for x in PAGES if x.stem != "CHANGELOG"], ids=lambda x: x.name)
def test_named_sources_and_targets_exist(page):
    text = page.read_text()
    folders = "bench|examples|include|integrations|python|scripts|src|tests|web"
    for path in re.findall(rf"`((?:{folders})/[\w./-]*)", text):
        assert "NAME" in path or (ROOT / path).exists(), path
    targets = " ".join(re.findall(r"(?m)^\.PHONY:(.*)", (ROOT / "Makefile").read_text())).split()
    assert set(re.findall(r"(?m)(?:^|`)make ([a-z-]+)", text)) <= set(targets)


def test_pages_that_the_code_names_exist():
    search = ["git", "grep", "-hoE", r"docs/[a-z0-9-]+\.md", "--", ":!*.md"]
    names = subprocess.check_output(search, cwd=ROOT, text=True).split()
    assert {ROOT / name for name in names} <= set(PAGES)
