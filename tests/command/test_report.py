import csv
import re
import shutil
from xml.etree import ElementTree

import pytest

NAMES = ["<script>alert(1)</script>", "a \"b\" 'c' &amp;", "=1+1", "größe-行列", "long" * 40]
SPEEDUP_COLUMN = 7


def race(tilemul, *flags):
    with open(tilemul.folder / "shapes.csv", "w", encoding="utf-8", newline="") as file:
        rows = [[name, 8 * (index + 1), 32, 16 * index] for index, name in enumerate(NAMES)]
        csv.writer(file).writerows([["name", "m", "n", "k"], *rows])
    tilemul("bench", "shapes.csv", "--rounds", 6, "--out", "run", *flags)
    return tilemul.folder / "run/report.html"


@pytest.fixture
def page(tilemul):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("there is no chromium on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    path = race(tilemul, "--peers", "tilemul")
    assert "run/report.html" in tilemul("report", "run")
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        complaints, requests = [], []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert not complaints
        assert requests == [path.as_uri()]


def column(page, index):
    cells = page.locator(f"tbody td:nth-child({index + 1})")
    values = cells.evaluate_all("cells => cells.map(cell => cell.dataset.value)")
    return [value and float(value) for value in values]


def test_page_shows_the_results_with_names_as_text(tilemul, page):
    assert page.locator("tbody td:first-child").all_text_contents()[::2] == NAMES
    assert page.locator("script").count() == 1
    assert page.locator(".bar").count() == len(NAMES)
    assert page.locator(".speedups .mark").count() == len(NAMES)
    assert page.locator(".roofline .mark").count() == 2 * (len(NAMES) - 1)  # not K = 0
    assert not re.search(r"\b(nan|inf)\b", page.content())

    with open(tilemul.folder / "run/results.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    shapes = [f"f32-{row['m']}x{row['n']}x{row['k']}" for row in rows]
    assert page.locator("tbody td:nth-child(2)").all_text_contents() == shapes
    times = [float(row["median_ns"]) / 1e9 for row in rows]
    assert column(page, 4) == pytest.approx(times, abs=1e-9)
    speedups = [float(row["speedup"]) for row in rows[1::2]]
    assert column(page, SPEEDUP_COLUMN)[1::2] == pytest.approx(speedups, abs=1e-3)


def test_table_sorts_both_ways_with_blanks_last(page):
    values = sorted(filter(None, column(page, SPEEDUP_COLUMN)))
    blanks = [None] * len(NAMES)
    header = page.locator("th").nth(SPEEDUP_COLUMN)
    header.click()
    assert header.get_attribute("aria-sort") == "ascending"
    assert column(page, SPEEDUP_COLUMN) == values + blanks
    header.locator("button").press("Enter")
    assert header.get_attribute("aria-sort") == "descending"
    assert column(page, SPEEDUP_COLUMN) == values[::-1] + blanks


def test_replaces_only_its_own_files(tilemul):
    race(tilemul, "--peers", "tilemul")
    for _ in range(2):
        tilemul("report", "run", "--chart", "chart.svg")
    assert ElementTree.parse(tilemul.folder / "chart.svg").getroot().tag.endswith("svg")
    for option in ("--out", "--chart"):
        assert "did not write it" in tilemul("report", "run", option, "shapes.csv", status=2)


def test_without_peers_there_is_a_page_but_no_chart(tilemul):
    path = race(tilemul)
    assert "no peer finished" in tilemul("report", "run", "--chart", "chart.svg", status=2)
    tilemul("report", "run")
    assert "5 of 5 cases correct" in path.read_text(encoding="utf-8")


def test_folder_without_results_is_an_error(tilemul):
    assert "holds no results" in tilemul("report", ".", status=2)
