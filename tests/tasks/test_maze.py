from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

import qlearn
from qlearn import Maze

MAZES = Path(__file__).parent.parent / "mazes"


def learned_route(maze, **settings):
    return maze.route(qlearn.train(maze, **settings).q_table.argmax(axis=1))


@pytest.mark.parametrize(
    ("name", "steps", "points"),
    [("classic", 8, 44), ("food-detour", 7, 49), ("food-loop", None, 38), ("far-gold", 152, None)],
)
def test_mazes_with_known_answers(cli, name, steps, points):
    found = cli("train", MAZES / f"{name}.txt", "--json").json
    assert found["ends_on"] == "gold"
    assert found["route"][0] == [0, 0]
    assert steps in (None, len(found["route"]) - 1)
    assert points in (None, found["points"])
    assert found["policy_value"] == pytest.approx(found["optimal_value"])


def test_no_route_is_a_message(cli):
    result = cli("train", MAZES / "no-route.txt")
    assert result.code == 2
    assert "no safe route" in result.err
    assert not Path("runs").exists()


def cheapest_walk(rows):
    """By SciPy's search: a step costs 1, and a step onto food 0."""
    height, width = len(rows), len(rows[0])
    tiles = "".join(rows)
    costs = np.full((len(tiles), len(tiles)), np.inf)
    for here, tile in enumerate(tiles):
        row, column = divmod(here, width)
        for r, c in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            if tile in "A.F" and 0 <= r < height and 0 <= c < width and rows[r][c] in "A.FG":
                costs[here, r * width + c] = rows[r][c] != "F"
    graph = csgraph_from_dense(costs, null_value=np.inf)
    return shortest_path(graph, "D", indices=tiles.index("A"))[tiles.index("G")]


@given(st.integers(1, 14), st.integers(2, 14), st.integers(0, 2**32), st.floats(0, 0.6))
def test_random_mazes_agree_with_a_search(height, width, seed, food):
    rng = np.random.default_rng(seed)
    grid = rng.choice(list(".F#HL"), (height, width), p=[0.75 - food, food, 0.15, 0.05, 0.05])
    grid.flat[rng.choice(grid.size, 2, replace=False)] = ["A", "G"]
    rows = ["".join(row) for row in grid]
    cost = cheapest_walk(rows)
    assume(cost < np.inf)
    maze = Maze("\n".join(rows))
    route = learned_route(maze)
    assert (route.ends_on, route.points) == ("gold", maze.gold - cost)


def test_a_large_maze_agrees_with_a_search():
    maze = Maze.random(45, 45, seed=3)
    route = learned_route(maze)
    assert (route.ends_on, route.points) == ("gold", maze.gold - cheapest_walk(maze.text.split()))


@pytest.mark.parametrize(
    ("text", "raised"),
    [
        ("A" + "." * 200 + "G", False),  # nothing else to do
        ("HA" + "." * 99 + "G", False),  # -50 beats dying for -51
        ("HA" + "." * 100 + "G", True),  # a tie
        ("FFA" + "." * 48 + "G", False),  # 1 beats circling for 0
        ("FFA" + "." * 49 + "G", True),
    ],
)
def test_gold_rises_only_where_it_must(text, raised):
    maze = Maze(text)
    assert (maze.gold > 50) == raised
    assert learned_route(maze).ends_on == "gold"


def test_rewards_that_were_set_stay_and_the_summary_says_so(cli):
    result = cli("train", MAZES / "far-gold.txt", "--task-arg", "gold=50")
    assert "Best route    ends lost after 1 step, for -51 points" in result.out
    assert "raised" not in result.out
    assert "Gold was raised" in cli("train", MAZES / "far-gold.txt").out


def test_food_makes_the_best_route_longer_than_the_shortest(cli):
    assert "takes 7 steps; the shortest takes 5" in cli("train", MAZES / "food-detour.txt").out
    found = cli("train", MAZES / "food-detour.txt", "--task-arg", "food=0", "--json").json
    assert len(found["route"]) - 1 == 5


def test_slipping_replaces_a_move_by_a_legal_one():
    # From A, "right" reaches the gold 9 times in 10 and the hurdle otherwise.
    assert qlearn.solve(Maze("HAG", slip=0.2)).start_value == pytest.approx(0.9 * 49 - 0.1 * 51)


def test_it_is_a_gymnasium_environment():
    check_env(Maze(slip=0.1), skip_render_check=True)
    maze = Maze("A#\nFG", render_mode="ansi")
    assert maze.reset(seed=0)[1]["action_mask"].tolist() == [0, 1, 0, 0]
    assert maze.step(1)[:3] == (2, 0, False)
    assert maze.render() == ".#\nAG\n"
    assert maze.step(3)[:3] == (3, 49, True)


def test_the_generator_is_seeded_and_the_model_is_sparse():
    assert Maze.random(9, 7, seed=1).text == Maze.random(9, 7, seed=1).text
    assert Maze.random(9, 7, seed=1).text != Maze.random(9, 7, seed=2).text
    assert len(Maze.random(300, 300).model.probabilities) <= 360_000
