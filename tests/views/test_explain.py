"""Explain's printed numbers, worked out again by hand."""

import re
from collections import defaultdict

import jax
import numpy as np
import pytest

import qlearn
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.views.explanation import explain
from qlearn.views.play.episode import environment, moments

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?"
MAZE = ["A..F.", ".H..L", ".F.H.", "L..F.", "..H.G"]
PAYS = {"A": -1, ".": -1, "F": 0, "H": -51, "L": -51, "G": 49}
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
SMALL = {"hidden": (8,), "replay_size": 2000, "gamma": 0.9, "envs": 4, "steps": 2000}
WANDERING = {"epsilon_start": 0.6, "epsilon_end": 0.6, "longest_hold": 3}


def printed_steps(text):
    """For each step, its lines by label. The next state's values are under "Later"."""
    for block in re.split(r"^Step \d+\n", text, flags=re.M)[1:]:
        step = {}
        for line in block.strip("\n").splitlines():
            label = line[:12].strip()
            step["Later" if label in step else label] = line[12:]
        yield step


def numbers(text):
    return [float(found) for found in re.findall(NUMBER, text)]


def named_values(text):
    return {name: float(value) for name, value in re.findall(rf"(\w+) ({NUMBER})", text)}


def close(value):
    return pytest.approx(value, rel=1e-4, abs=1e-4)


def test_a_maze_from_zero_matches_the_textbook_update(cli):
    text = cli("explain", "maze", "--steps", 150, "--gamma", 0.9, "--learning-rate", 0.5).out
    q, tile, endings, choices = defaultdict(float), (0, 0), 0, set()

    def values(at):
        inside = [a for a, (r, c) in MOVES.items() if 0 <= at[0] + r < 5 and 0 <= at[1] + c < 5]
        return {action: q[at, action] for action in inside}

    steps = list(printed_steps(text))
    for step in steps:
        action, choice = step["Action"].replace(":", "").split()[:2]
        after = tile[0] + MOVES[action][0], tile[1] + MOVES[action][1]
        letter = MAZE[after[0]][after[1]]
        target = PAYS[letter] + (0 if letter in "HLG" else 0.9 * max(values(after).values()))
        assert numbers(step["State"]) == list(tile)
        assert named_values(step["Values"]) == close(values(tile))
        assert choice == "explores" or q[tile, action] == max(values(tile).values())
        assert numbers(step["Reward"]) == [PAYS[letter]]
        assert numbers(step["Target"])[-1] == close(target)
        assert numbers(step["TD error"]) == close(
            [target, q[tile, action], target - q[tile, action]]
        )
        q[tile, action] += 0.5 * (target - q[tile, action])
        assert numbers(step["New value"])[-1] == close(q[tile, action])
        endings += letter in "HLG"
        choices.add(choice)
        tile = (0, 0) if letter in "HLG" or "time is up" in step["Next"] else after
    assert len(steps) == 150
    assert endings > 1
    assert choices == {"explores", "exploits"}


@pytest.mark.parametrize("double", [False, True])
def test_the_steps_are_those_that_the_learner_takes(double):
    settings = {"double": double, "gamma": 0.9, "learning_rate": 0.5}
    tables = np.zeros((2, 25, 4))
    for step in explain("maze", 300, **settings).steps:
        (row, column), (next_row, next_column) = numbers(step["state"]), numbers(step["next_state"])
        learner = "AB".index(step.get("table", "A"))
        target = step["rewards"][0]
        if not step["terminated"]:
            picks, values = tables[[learner, learner ^ double], int(5 * next_row + next_column)]
            legal = [value is not None for value in step["next_values"]]
            target += 0.9 * values[np.where(legal, picks, -np.inf).argmax()]
        assert step["target"] == pytest.approx(target)
        tables[learner, int(5 * row + column), step["action"]] = step["new_value"]
    learned = qlearn.train("maze", preset="textbook", steps=300, **settings).q_table
    assert np.nan_to_num(learned, neginf=0) == pytest.approx(tables.sum(axis=0) / (1 + double))


def with_weights(agent, weights):
    params = agent.learner.state.training.params._replace(weights=weights)
    return NetworkPolicy(agent.policy.spec, params, agent.task.leaves)


@pytest.mark.parametrize(("double", "n_step"), [(True, 3), (False, 1)])
def test_a_network_s_targets(corridor, tmp_path, double, n_step):
    settings = {"double": double, "n_step": n_step, "cut_returns": True}
    agent = qlearn.train(corridor, "dqn", **SMALL, **WANDERING, **settings)
    # The two networks must disagree, or Double couldn't be told from plain.
    state = agent.learner.state
    opposite = jax.tree.map(np.negative, state.training.target_weights)
    agent.learner.state = state._replace(training=state.training._replace(target_weights=opposite))
    agent.save(tmp_path)
    online = with_weights(agent, state.training.params.weights)
    target_network = with_weights(agent, opposite)

    def values(network, cell):
        (q,) = network.q_values([np.array([[cell]], np.float32)])
        return dict(list(zip(corridor.action_names, q, strict=True))[cell == 0 :])

    def online_best(cell):
        q = values(online, cell)
        return max(q, key=q.get)

    steps = list(printed_steps(str(explain(qlearn.load(tmp_path, task=corridor), 200))))
    cases, age, over, disagreed = set(), 0, True, False
    for i, step in enumerate(steps[:-n_step]):
        cell, action = int(numbers(step["State"])[0]), step["Action"].split(":")[0]
        now = values(online, cell)
        assert named_values(step["Values"]) == close(now)
        assert ("exploits" in step["Action"]) == (action == online_best(cell))
        age = 1 if over else age + 1
        over = age == 8 or (cell, action) == (4, "right")
        target, discount = 0.0, 1.0
        for k, later in enumerate(steps[i : i + n_step]):
            if k and ("explores" in later["Action"] or age + k > 8):
                cases.add("explored" if age + k <= 8 else "time up")
                break
            move = corridor.action_names.index(later["Action"].split(":")[0]) - 1
            target += discount * (10 if cell + move == 5 else -1)
            cell, discount = cell + move, 0.9 * discount
            if cell == 5:
                cases.add("ended")
                break
        if cell < 5:
            target_values = values(target_network, cell)
            selector = values(online, cell) if double else target_values
            best = max(selector, key=selector.get)
            assert named_values(step["Later"]) == close(selector)
            assert step["Best next"].startswith(best)
            assert numbers(step["Best next"]) == close([target_values[best]])
            disagreed |= max(target_values, key=target_values.get) != online_best(cell)
            target += discount * target_values[best]
        assert numbers(step["Target"])[-1] == close(target)
        assert numbers(step["TD error"]) == close([target, now[action], target - now[action]])
    assert disagreed
    assert cases == ({"ended", "explored", "time up"} if n_step > 1 else {"ended"})


def test_a_recurrent_network_remembers_as_it_does_when_acting(corridor):
    settings = {"memory_size": 4, "sequence_length": 4, "batch_size": 4, "preset": "textbook"}
    agent = qlearn.DRQN(corridor, epsilon_start=0, **SMALL, **settings)
    walked = explain(agent, 5).steps
    env = corridor()
    observation, info = env.reset()
    for step in walked:
        legal = [value is not None for value in step["values"]]
        assert np.array(step["values"], float)[legal] == close(agent.q_values(observation)[legal])
        assert agent.act(observation, info["action_mask"]) == step["action"]
        observation, *_, info = env.step(step["action"])


def test_stacked_frames_are_seen_as_when_acting():
    agent = qlearn.DQN("pong-pixels", preset="textbook", epsilon_start=0, hidden=(8,), frames=3)
    walked = explain(agent, 4).steps
    with environment(agent) as env:
        for step, moment in zip(walked, moments(agent, env), strict=False):
            assert step["values"] == pytest.approx(moment.values, abs=1e-6)


def test_it_changes_neither_a_run_nor_an_agent(cli, maze_run):
    before = {file: file.read_bytes() for file in maze_run.iterdir()}
    first = cli("explain", maze_run, "--json").json["steps"][0]
    assert {file: file.read_bytes() for file in maze_run.iterdir()} == before
    assert first["values"][0] is None  # up, from the top row
    assert first["td_error"] == pytest.approx(0)

    watched, alone = (qlearn.TabularQ("FrozenLake-v1", steps=4000) for _ in range(2))
    explain(watched, 50)
    explain(watched.learn(2000), 50)
    assert np.array_equal(watched.learn().q_table, alone.learn().q_table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["maze", "--steps", 0], "from 1 to 1,000"),
        (["maze", "--steps", "many"], "from 1 to 1,000"),
        (["mase"], "Did you mean maze"),
        (["."], "is not a run"),
        (["maze", "--task", "pong"], "drop --task"),
    ],
)
def test_mistakes_are_named(cli, arguments, message):
    result = cli("explain", *arguments)
    assert result.code == 2
    assert message in result.err


def test_a_run_s_settings_can_t_be_changed(cli, maze_run):
    assert "Drop gamma" in cli("explain", maze_run, "--gamma", 0.5).err


def test_planning_that_moves_the_same_value_is_shown():
    """Only one pair has been tried, so both planning updates halve its gap to -1."""
    (step,) = explain("maze", 1, learning_rate=0.5, planning_steps=2).steps
    assert step["new_value"] == -0.5
    assert step["also"][0] == "Planning then took this value on to -0.875."
