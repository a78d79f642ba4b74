import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qlearn import Maze, QlearnError

OPEN = "A.F\n.H.\n..G\n"
WALLED = "#####\n#A.F#\n#..G#\n#####\n"


@pytest.mark.parametrize(
    ("saved", "clean"),
    [
        ("a.f\n.h.\n..g", OPEN),
        ("A.F\r\n.H.\r\n..G\r\n", OPEN),
        ("\ufeffA.F\n.H.\n..G", OPEN),
        ("\n  \n  A.F  \n  .H.\n  ..G\t\n\n", OPEN),
        ("\tA.F\n\t.H.\n\t..G\n", OPEN),
        ("A . F\n.  H .\n. . G \n", OPEN),
        ("A,,F\n,H,\n,,G\n", OPEN),
        ("A;.;F\r\n.;H;.\r\n.;.;G\r\n;;\r\n", OPEN),
        ("A\t\tF\n\tH\t\n\t\tG\n", OPEN),
        ('"A", "", "F"\n"","H",""\n"","","G"\n', OPEN),
        (",A,.,F,\n,.,H,.,\n,.,.,G,\n", OPEN),
        (",,\nA,H,G\n", "...\nAHG\n"),
        ("#####\n#A F#\n#  G#\n#####\n", WALLED),
        ("# # # # #\n# A   F #\n#     G #\n# # # # #\n", WALLED),
        ("A F\nF G\n", "AF\nFG\n"),
    ],
)
def test_files_as_people_make_them(tmp_path, saved, clean):
    path = tmp_path / "maze.txt"
    path.write_bytes(saved.encode())
    assert Maze(path).text == Maze(str(path)).text == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nA..\n.x.\n..G", "'x' at line 3, column 2"),
        ("A,,\n,gold,\n,,G", "'gold' at line 2, column 2"),
        ("A..\n..\n..G", "line 2 has 2 tiles"),
        ("...\n..G", "no agent"),
        ("A..\n.AG", "second agent at line 2, column 2"),
        ("A..", "no gold"),
        ("A#G", "no safe route"),
        (" \n", "empty"),
        ("A    G", "could be floor"),
        ("A" + "." * 4_000_000 + "G", "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_name_their_cause(text, message):
    with pytest.raises(QlearnError, match=message):
        Maze(text)


def test_other_encodings_are_named(tmp_path):
    (tmp_path / "maze.txt").write_text(OPEN, encoding="utf-16")
    with pytest.raises(QlearnError, match="UTF-8"):
        Maze(tmp_path / "maze.txt")


@settings(max_examples=1500)
@given(st.text('AGag.#FHL ,;\t\n\r"\0xß\ufeff', max_size=25) | st.text(max_size=10))
def test_any_text_is_a_maze_or_our_own_error(text):
    try:
        maze = Maze(text)
    except QlearnError:
        return
    assert Maze(maze.text).text == maze.text
