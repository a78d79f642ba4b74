import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Python blocks, and the qlearn commands in shell blocks, in order."""
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.S | re.M):
        if language == "python":
            yield block
        else:
            lines = [shlex.split(line, comments=True) for line in block.splitlines()]
            yield from (words[1:] for words in lines if words[:1] == ["qlearn"])


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(cli, page):
    names = {"__name__": "example"}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, str(page), "exec"), names)
        else:
            result = cli(*example)
            assert (result.code, bool(result.out)) == (0, True), (example, result.err)


def test_the_tutorial_shows_the_maze_that_is_printed(cli):
    printed = "\n".join(line.rstrip() for line in cli("train", "maze").out.splitlines()[:5])
    assert printed in (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_settings.py"))["page"]()
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == page


def test_the_inventory_example_beats_random_play(cli):
    task = f"{ROOT / 'examples/inventory.py'}:Inventory"
    found = cli("train", task, "--steps", 20_000, "--json").json
    assert found["interval"][0] > 1.5 * found["random_return"] > 0
