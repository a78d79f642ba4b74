"""The Matplotlib figures, and an agent in a notebook."""

import numpy as np
import pytest

import qlearn
from qlearn.views import plots


def route(figure):
    return [(int(y), int(x)) for x, y in figure.axes[0].lines[-1].get_xydata()]


def test_a_maze_s_values_arrows_and_route():
    agent = qlearn.train(qlearn.Maze("A.\n#G"), gamma=0.5, learning_rate=1, steps=1000)
    figure = plots.values(agent)
    assert figure.axes[0].images[1].get_array().tolist() == [[-1 + 0.5 * 49, 49], [None, None]]
    arrows = figure.axes[0].collections[-1]
    assert np.column_stack([arrows.U, arrows.V]).tolist() == [[1, 0], [0, 1]]  # right, then down
    assert route(figure) == [(0, 0), (0, 1), (1, 1)]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_cliff_s_route_runs_along_its_edge():
    figure = plots.values(qlearn.train("CliffWalking-v1", steps=100_000))
    assert route(figure) == [(3, 0), *((2, column) for column in range(12)), (3, 11)]


def test_taxi_has_a_map_for_each_errand():
    agent = qlearn.train("Taxi-v4", steps=500_000)
    to_blue = plots.values(agent, passenger="aboard", destination="blue")
    assert route(to_blue) == [(2, 2), (2, 3), (3, 3), (4, 3)]
    assert route(plots.values(agent, passenger="yellow"))[-1] == (4, 0)
    with pytest.raises(qlearn.QlearnError, match="no map"):
        plots.values(agent, passenger="red", destination="red")


def test_a_network_on_a_grid_has_a_map_too():
    agent = qlearn.DQN("FrozenLake-v1", preset="textbook", hidden=(8,))
    heat = plots.values(agent).axes[0].images[1].get_array()
    assert heat[0].tolist() == pytest.approx(agent.q_values(np.arange(4)).max(axis=1), abs=1e-6)


def test_curves_and_actions(maze_run):
    agent = qlearn.load(maze_run)
    by_title = {axes.get_title(): axes for axes in plots.curves(agent).axes}
    assert list(by_title) == [
        "Learning curve",
        "Predicted and actual return",
        "Exploration",
        "TD error",
    ]
    epsilon = by_title["Exploration"].lines[0].get_xydata().tolist()
    assert epsilon == [[row["steps"], row["epsilon"]] for row in agent.metrics]
    assert [bar.get_width() for bar in plots.actions(agent).axes[0].patches] == [0, 0.5, 0, 0.5]


def test_several_agents_share_a_line_for_each_setting():
    agents = [
        qlearn.train("CliffWalking-v1", preset="textbook", epsilon=epsilon, episodes=20, seed=seed)
        for epsilon in (0.1, 0.5)
        for seed in range(3)
    ]
    lengths = np.array([[row["length"] for row in agent.episodes] for agent in agents])
    (axes,) = plots.curves(agents, by="episode", of="length").axes
    assert [line.get_label() for line in axes.lines] == [
        "TabularQ epsilon=0.1",
        "TabularQ epsilon=0.5",
    ]
    assert axes.lines[1].get_xdata().tolist() == list(range(1, 21))
    assert axes.lines[1].get_ydata() == pytest.approx(lengths[3:].mean(axis=0))
    top = lengths[:3].mean(axis=0) + 2 * lengths[:3].std(axis=0, ddof=1) / np.sqrt(3)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())

    (axes,) = plots.curves({"$one": agents[0]}, by="episode", of="length", smooth=4).axes
    wanted = [lengths[0, 0], lengths[0, -4:].mean()]
    assert axes.lines[0].get_ydata()[[0, -1]] == pytest.approx(wanted)
    (axes,) = plots.curves([agents[0]], of="length").axes
    assert axes.lines[0].get_xdata().tolist() == np.cumsum(lengths[0]).tolist()
    with pytest.raises(qlearn.QlearnError, match="Did you mean return"):
        plots.curves(agents, by="episode", of="returns")


def test_a_task_s_heat_map_is_its_optimum():
    """Russell and Norvig's 4x3 world."""
    world = qlearn.Maze(". . . +1\n. # . -1\nS . . .", step=-0.04, sideways=0.2, bump=True)
    figure = plots.values(world, qlearn.solve(world, 1))
    assert {"0.812", "0.868", "0.918", "0.705", "+1", "-1"} <= {
        text.get_text() for text in figure.axes[0].texts
    }
    assert route(figure) == [(2, 0), (1, 0), (0, 0), (0, 1), (0, 2), (0, 3)]


def test_what_can_t_be_drawn_is_refused():
    with pytest.raises(qlearn.QlearnError, match="A heat map takes"):
        plots.values(qlearn.TabularQ("Blackjack-v1"))
    with pytest.raises(qlearn.QlearnError, match="no measurements"):
        plots.curves(qlearn.TabularQ("maze"))


def test_an_agent_displays_itself_without_playing(corridor, maze_run, tmp_path):
    shown = qlearn.load(maze_run)._repr_html_()
    assert "100,000 steps" in shown and "Learning curve" in shown and "data:image/png" in shown

    env = type("<script>", (corridor,), {})()
    agent = qlearn.train(env, bins=5, steps=1000, out=tmp_path)
    env.step = env.reset = None
    assert "&lt;script&gt;" in agent._repr_html_()
    assert "Learning curve" in qlearn.load(tmp_path)._repr_html_()
    assert "0 steps" in qlearn.TabularQ("maze")._repr_html_()


def test_a_solution_s_zeros_are_values_and_another_task_s_solution_is_refused():
    maze = qlearn.Maze("A.G", step=0, gold=1)
    figure = plots.values(maze, qlearn.solve(maze, sweeps=1))
    assert figure.axes[0].images[1].get_array().tolist() == [[0, 1, None]]
    for wrong in (qlearn.solve("maze"), np.zeros(3)):
        with pytest.raises(qlearn.QlearnError, match="solution must be"):
            plots.values(maze, wrong)
