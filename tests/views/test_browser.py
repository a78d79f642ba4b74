"""Reports, worked in a real browser."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from studies.test_page import comparison, page_of

import qlearn
from qlearn.views.play import film
from qlearn.views.report import report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
HIDDEN_CELLS = """[...document.querySelectorAll("td")].filter((cell) => {
    const box = cell.getBoundingClientRect();
    const frame = cell.closest(".scroll").getBoundingClientRect();
    return !box.width || box.right > frame.right + 1 || cell.scrollWidth > cell.clientWidth + 1;
}).map((cell) => cell.textContent)"""


@pytest.fixture(scope="module")
def visit():
    """Opens a page. On leaving, it must have fitted with every cell in sight, logged nothing
    and fetched nothing."""

    @contextmanager
    def opened(path, width=1100, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        faults, address = [], path.resolve().as_uri()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(HIDDEN_CELLS) == []
        assert faults == []
        page.close()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield opened
        browser.close()


def point(page, row, column, columns=5):
    expect(page.locator("#tile")).not_to_be_empty()
    side = page.locator("#map").bounding_box()["width"] / columns
    page.hover("#map", position={"x": (column + 0.5) * side, "y": (row + 0.5) * side})


@pytest.mark.parametrize(("width", "scheme"), [(1100, "light"), (375, "dark")])
def test_the_pointer_and_the_slider(visit, maze_run, tmp_path, width, scheme):
    with visit(report(maze_run, tmp_path / "page.html"), width, color_scheme=scheme) as page:
        values = page.locator("#tile-bars output")
        point(page, 4, 3)
        expect(page.locator("#tile")).to_have_text("Row 4, column 3")
        # Up is food, two steps from the gold: 0.9 * (-1 + 0.9 * 49). Left is a hurdle.
        expect(values).to_have_text(["38.79", "not legal", "-51", "49"])
        page.focus("#map")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#tile")).to_have_text("Row 4, column 4 (gold)")

        point(page, 4, 3)
        learned = page.locator("#map").screenshot()
        page.locator("#map-slider").fill("0")
        step, table = next(iter(qlearn.load(maze_run).snapshots.items()))
        expect(page.locator("#map-step")).to_have_text(f"step {step}")
        expect(values.first).to_have_text(f"{table[23, 0]:.4g}")
        assert page.locator("#map").screenshot() != learned

        page.locator("#map-slider").press("End")
        page.click("#walk")
        expect(page.locator("#tile")).to_have_text("Row 4, column 4 (gold)", timeout=30_000)
        red = page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
        assert (int(red) < 128) == (scheme == "dark")


@pytest.mark.parametrize(
    ("task", "shape", "landmarks"),
    [
        ("FrozenLake-v1", (4, 4), {(0, 0): "start", (1, 3): "hole", (3, 3): "goal"}),
        ("FrozenLake8x8-v1", (8, 8), {(0, 0): "start", (7, 3): "hole", (7, 7): "goal"}),
        ("CliffWalking-v1", (4, 12), {(3, 0): "start", (3, 10): "cliff", (3, 11): "goal"}),
        ("Taxi-v4", (5, 5), {(0, 0): "red", (0, 4): "green", (4, 0): "yellow", (4, 3): "blue"}),
        ("maze", (5, 5), {(0, 0): "start", (1, 4): "lost", (4, 2): "hurdle", (4, 4): "gold"}),
    ],
)
def test_each_stock_grid_has_its_size_and_landmarks(
    visit, tmp_path, monkeypatch, task, shape, landmarks
):
    monkeypatch.setattr(film, "film_data", lambda agent: None)  # which takes a second
    with visit(report(qlearn.train(task, steps=500), tmp_path / "page.html"), 375) as page:
        for (row, column), name in landmarks.items():
            point(page, row, column, shape[1])
            expect(page.locator("#tile")).to_have_text(f"Row {row}, column {column} ({name})")
        box = page.locator("#map").bounding_box()
        assert box["height"] / box["width"] == pytest.approx(shape[0] / shape[1], abs=0.01)


def test_a_mazes_slider_has_its_own_scale_and_the_step_that_the_text_names(visit, tmp_path):
    agent = qlearn.train(qlearn.Maze.random(9, 9, seed=1, gold=70), steps=400_000)
    with visit(report(agent, tmp_path / "page.html")) as page:
        named = re.search(r"first right at (step [\d,]+)", page.inner_text("main"))[1]
        stops = {}
        for stop in range(int(page.get_attribute("#map-slider", "max")) + 1):
            page.locator("#map-slider").fill(str(stop))
            stops[page.inner_text("#map-step")] = float(page.inner_text("#highest"))
        assert named in stops
        first, *_, last = stops.values()
        assert first < last
        expect(page.locator(".key")).to_contain_text("gold (+70)")
        expect(page.locator("main")).to_contain_text("Every step pays -1")


def test_a_table_too_wide_for_a_phone_labels_each_cell(visit, tmp_path):
    page_of(comparison(**{"learning_rate=0.5, double=true": [1, 2], "defaults": [5, 6]}), tmp_path)
    with visit(tmp_path / "report.html", 375) as page:
        expect(page.locator(".stacked [data-label=Verdict]").first).to_contain_text("too few")


def test_taxi_s_maps_and_its_episode(visit, tmp_path):
    agent = qlearn.train("Taxi-v4", gamma=0.9, learning_rate=1, steps=500_000)
    with visit(report(agent, tmp_path / "page.html"), 360) as page:
        point(page, 4, 3)  # the blue stand
        page.select_option("[name=passenger]", "aboard")
        page.select_option("[name=destination]", "blue")
        expect(page.locator("#tile-bars output").last).to_have_text("20")
        page.select_option("[name=destination]", "red")
        page.select_option("[name=passenger]", "red")  # who can't be going there
        expect(page.locator("[name=destination]")).to_have_value("green")

        page.locator("#film-slider").fill("1")
        expect(page.locator("#film-step")).to_have_text("step 1, return -1")
        page.click("#film-play")
        expect(page.locator("#film-step")).not_to_have_text("step 1, return -1")
        assert page.evaluate("document.getElementById('scene').decode().then(() => true)")


def test_a_user_s_names_stay_text(visit, corridor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("<script>").write_text("A.G")
    with visit(report(qlearn.train("<script>", steps=1000), "maze.html")) as page:
        expect(page.locator("h1")).to_have_text("TabularQ on <script>")
        expect(page.locator("#commands")).to_contain_text("qlearn train '<script>'")
        expect(page.locator("#tile")).to_have_text("Row 0, column 0 (start)")

    names = ("</script>", "<b>&amp;", "<!--")
    odd = type("<script>", (corridor,), {"action_names": names})
    with visit(report(qlearn.train(odd, bins=5, steps=1000), "own.html"), 360) as page:
        expect(page.locator("#film-bars span")).to_have_text(list(names))
        expect(page.locator("#q-table th").nth(2)).to_have_text(names[1])
        expect(page.locator("script")).to_have_count(2)
