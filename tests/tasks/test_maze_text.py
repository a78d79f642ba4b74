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
        ("A,,F,\n,H,,\n,,G,\n,,,\n", OPEN),
        (",,,\n,A,,F\n,,H,\n,,,G\n", OPEN),
        ("A,,\n,,\n,,G\n", "A..\n...\n..G\n"),
        ("A.F,\n.H.,\n..G,\n,\n", OPEN),
        ("#,#,#,#,#\n#,A,,F,#\n,,,,\n#,,,G,#\n#,#,#,#,#\n", WALLED),
        ("S.F\n.H.\n..B\n", OPEN),
        ("My first maze,,\n,,\nA,,F\n,H,\n,,G\n", OPEN),
        ("sep=;\nA;;F\n;H;\n;;G\n", OPEN),
        ("3 3\nS.F\n.H.\n..G\n", OPEN),
        ("%%%%%\n%S F%\n%  G%\n%%%%%\n", WALLED),
        ("XXXXX\nXS FX\nX  EX\nXXXXX\n", WALLED),
        ("W W W W W\nW S . F W\nW . . G W\nW W W W W\n", WALLED),
        ("%%%%\n%P %\n% .%\n%%%%\n", "####\n#A.#\n#.G#\n####\n"),
        ("+--+\n|S |\n| E|\n+--+\n", "####\n#A.#\n#.G#\n####\n"),
        ("## B\n#  #\nA\n", "##.G\n#..#\nA...\n"),
        ("S;;1\n;#;\N{MINUS SIGN}0,5\n", "   A    .   +1\n   .    # -0.5\n"),
        ("step,-0.04,\nS,,G\n", "step: -0.04\nA.G\n"),
        ("Step = -0.04\n\nS . G\n", "step: -0.04\nA.G\n"),
        ("#####\n#A F#\n#  G#\n#####\n", WALLED),
        ("# # # # #\n# A   F #\n#     G #\n# # # # #\n", WALLED),
        ("S 0 0\n0 X 6\n", " A  .  .\n .  # +6\n"),
        ("S,0,0\n0,0,G\n", "A..\n..G\n"),
        ("S . 0\n. 0 .\n", " A  . +0\n . +0  .\n"),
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
        ("\nA..\n.q.\n..G", "'q' at line 3, column 2"),
        ("A,,\n,gold,\n,,G", "'gold' at line 2, column 2"),
        ("A..\n..\n..G", "line 2 has 2 tiles"),
        ("...\n..G", "no agent"),
        ("A..\n.AG", "second agent at line 2, column 2"),
        ("A..", "no gold"),
        ("A#G", "no safe route"),
        ("A,,\nH,H,\nG,,\n", "no safe route"),  # trailing commas are no way round
        ("A?G", "a dot open floor, F food"),
        ("SFFF\nFHFH\nFFFG", r"FrozenLake-v1 .*desc=\['SFFF','FHFH','FFFG'\]"),
        ("S 0 1\n1 0 G", "floor and walls, or rewards"),
        (",0,1,2\n0,S,.,.\n1,.,.,G", "could count its columns"),
        ("1 S .\n2 . #\n3 . G", "could count its rows"),
        ("A.5\n..G", "'5' at line 1, column 3"),
        ("stp: 1\nA.G", "Did you mean step"),
        ("step: much\nA.G", "step must be a number"),
        ("wind: 0 1\nA.G", "3 columns, and wind for 2"),
        ("day,dose,outcome\n1,2,3\n2,2,5", "qlearn.Dataset"),
        ("s,a,r\n1,0,1\n0,1,0\n1,1,1", "--action"),
        ("-1,0,-1\n0,-1,100\n-1,0,100", "square matrix.*qlearn.MDP"),
        (",A,B\nA,0,5\nB,5,0", "square matrix"),
        ("0.5 1\n0.25 0\n0.1 1", "no header"),
        ("S -1 -1 10", "A number ends the episode"),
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
@given(st.text('AGag.#FHLSC%+-15: ,;\t\n\r"\0xß\ufeff', max_size=25) | st.text(max_size=10))
def test_any_text_is_a_maze_or_our_own_error(text):
    try:
        maze = Maze(text)
    except QlearnError:
        return
    assert Maze(maze.text).text == maze.text
