"""Starting from a function or from demonstrations."""

import math
from types import SimpleNamespace

import gymnasium as gym
import jax
import numpy as np
import pytest
from toys import SMALL, Toy

import qlearn
from qlearn import learners
from qlearn.agent.position import Position
from qlearn.agent.training.teacher import Taught
from qlearn.deep.learning import losses
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.batches import Batch
from qlearn.logs import environments
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Transition

CODE = [2, 0, 1, 1, 2, 0, 0, 2, 1, 2]
ROLES = {role: role for role in ("episode", "action", "reward", "terminated", "truncated")}


def lock():
    """Only ten right actions in a row pay. Action 3 is never legal."""

    def rule(state, action, rng):
        is_right = action == CODE[state]
        return (state + 1) % 10, float(is_right and state == 9), not is_right or state == 9

    return Toy(rule, 10, 4, masks=[[1, 1, 1, 0]] * 10)


def knows_the_code(state):
    return CODE[state]


def opening():
    columns = {"episode": [0] * 10, "state": range(10), "action": CODE, "reward": [0] * 9 + [1]}
    columns |= {"terminated": [False] * 9 + [True], "truncated": [False] * 10}
    return qlearn.Dataset(
        {k: np.array(v) for k, v in columns.items()}, observation="state", **ROLES
    )


def actions(agent):
    return agent.act(np.arange(10), np.array([1, 1, 1, 0])).tolist()


def test_a_table_imitates_a_function_that_it_never_stores(tmp_path):
    agent = qlearn.train(lock, "q", start_from=knows_the_code, steps=400, out=tmp_path / "run")
    score = agent.evaluate(5)
    assert (actions(agent), score.baseline_name, score.gain) == (CODE, "knows_the_code", 0)
    assert not any(b"knows_the" in file.read_bytes() for file in (tmp_path / "run").iterdir())
    asked = []
    loaded = qlearn.load(tmp_path / "run", lock, start_from=lambda s: asked.append(s) or CODE[s])
    assert loaded.position.pull == agent.position.pull > 0
    assert actions(loaded.learn(50)) == CODE and len(asked) >= 50
    assert actions(qlearn.load(tmp_path / "run", lock).learn(50)) == CODE


def test_a_table_leaves_a_poor_rule_behind_and_then_samples_its_model():
    agent = qlearn.train("CliffWalking-v1", start_from=lambda _: 0, steps=30_000)
    assert agent.evaluate(1, baseline=lambda _: 0, max_steps=20).mean == -13
    assert type(agent._trainer.training.source).__name__ == "ModelSource"


def test_demonstrations_are_no_steps_and_a_table_plans_on_them():
    agent = qlearn.train(lock, "q", demonstrations=opening(), steps=150, gamma=0.5)
    assert (actions(agent), agent.steps) == (CODE, 150)
    assert agent.q_values(8)[CODE[8]] == pytest.approx(0.5, abs=0.1)


def test_a_network_keeps_demonstrations_when_replay_wraps_and_after_loading(tmp_path):
    small = SMALL | {"replay_size": 400}
    agent = qlearn.train(lock, "dqn", demonstrations=opening(), steps=1500, **small)
    assert actions(agent) == CODE
    agent.save(tmp_path / "run")
    replay = qlearn.load(tmp_path / "run", lock).learn(500).learner.state.replay
    assert (int(replay.kept), int(replay.filled)) == (10, 400)
    assert (np.asarray(replay.rows.advice[:10]) - 1).tolist() == CODE
    assert not np.asarray(replay.rows.advice[10:]).any()
    assert np.asarray(replay.following[:10]).tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 9, 9]


def test_the_pull_adds_the_gap_from_the_best_legal_action(monkeypatch):
    agent = learners.create(lock, "dqn", start_from=knows_the_code, preset="textbook", **SMALL)
    values, rows = np.float32([1, 3, 2, 9]), replays.empty_rows(agent.spec, 1, 3)
    monkeypatch.setattr(losses, "predict", lambda *_: jax.numpy.tile(values, (1, 3, 1, 1)))
    rows.legal[..., :3] = True
    target, advice = np.ones((1, 3, 1), "f4"), np.array([[0, 1, 2]])  # none, action 0, action 1
    batch = Batch(
        rows.observation, None, None, rows.action, rows.legal, target, ~rows.first, advice
    )
    pulled = SimpleNamespace(pull=0.5)
    found = losses.evaluate(agent.config, pulled, agent.policy.params, batch)[0]
    np.testing.assert_allclose(found, [[0, 0.1 * 0.5 * (3 - 1), 0]], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("earned, lead", [(4, 2), (1, -1), (1000, 30)])
def test_the_pull_follows_the_lead_in_the_teachers_standard_deviations(unit, earned, lead):
    at = Position(pull=0.5, teacher_returns=[1 * unit, 3 * unit])
    learner = SimpleNamespace(start=lambda *_: None, update=lambda _: None)
    settings = SimpleNamespace(imitation_steps=1000, epsilon_end=0, seed=0)
    taught = Taught(learner, None, Task.open(lock), settings, at)
    taught.start(0, 0, None)
    taught.update([Transition(0, earned * unit, 0, False, 0, None, {})])
    assert math.log(at.pull / 0.5) == pytest.approx(-lead / 20_000, rel=0.01)


def test_factored_actions_come_back_from_a_recording_as_they_went_in():
    class Arm(Toy):
        def __init__(self):
            super().__init__(lambda s, a, rng: (s + 1, float(rng.random()), False), 5, limit=4)
            parts = {"grip": gym.spaces.Discrete(2, start=3), "turn": gym.spaces.Box(-1, 1, (5,))}
            self.action_space = gym.spaces.Dict(parts)

    agent = qlearn.DQN(Arm, action_bins=3)
    log = environments.record(agent, 2, 0, 0, lambda state, _: (1, 0, 1, 2, 2, state % 3))
    assert log["action"][0] == "4 -1.0 0.0 1.0 1.0 -1.0"
    events = [
        *environments.demonstrated(qlearn.Dataset(log, observation="obs", **ROLES), agent.task)
    ]
    steps = [each for each in events if isinstance(each, Transition)]
    # The log doesn't say what followed a truncated episode's last row.
    assert [each.action for each in steps] == 2 * [(1, 0, 1, 2, 2, last) for last in range(3)]
    assert [each.truncated for each in steps] == 2 * [False, False, True]


def test_continuous_demonstrations_go_to_bins_but_are_no_log_to_learn_from_alone():
    rng, torque = np.random.default_rng(0), np.linspace(-2, 2, 2001)
    columns = {"obs": rng.uniform(-1, 1, (2001, 3)), "action": torque, "reward": rng.random(2001)}
    columns["episode"] = np.zeros(2001, int)
    data = qlearn.Dataset(columns, episode="episode", action="action", reward="reward")
    events = environments.demonstrated(data, Task.open("Pendulum-v1").with_actions(5))
    taken = [each.action for each in events if isinstance(each, Transition)]
    assert taken[::400] == [0, 1, 2, 2, 3]  # -2, -1.2, -0.4, 0.4 and 1.2
    with pytest.raises(qlearn.QlearnError, match="2,001 different actions"):
        qlearn.train(data)


@pytest.mark.parametrize(
    "task, keywords, words",
    [
        (lock, {"start_from": 3}, "or a function"),
        (lock, {"start_from": lambda _: 7}, "chose 7"),
        (lock, {"start_from": lambda _: 3}, "illegal"),
        (lock, {"demonstrations": "log.csv"}, "takes a qlearn.Dataset"),
        (lock, {"ray": "127.0.0.1:1"}, "A table steps one"),
        ("Blackjack-v1", {"demonstrations": opening}, "3 numbers"),
    ],
)
def test_a_wrong_teacher_is_refused(task, keywords, words):
    given = {name: opening() if x is opening else x for name, x in keywords.items()}
    with pytest.raises(qlearn.QlearnError, match=words):
        qlearn.train(task, "q", steps=10, **given)


def test_the_command_line_records_a_function_and_starts_from_both(cli, tmp_path):
    (tmp_path / "rule.py").write_text("def stick(hand):\n    return int(hand[0] < 17)\n")
    roles = cli("record", "Blackjack-v1", "a.csv", "--policy", "rule.py:stick", "--json").json[
        "roles"
    ]
    flags = [word for role, column in roles.items() for word in (f"--{role}", column)]
    both = "--start-from", "rule.py:stick", "--demonstrations", "a.csv", *flags
    assert (
        cli("train", "Blackjack-v1", *both, "--steps", 300, "--out", "r", "--json").json["steps"]
        == 300
    )
    assert qlearn.load("r").act([(20, 5, 0), (13, 10, 0)]).tolist() == [0, 1]
    assert cli("resume", "r", *both[:2], "--steps", 50, "--json").json["baseline"] == "stick"
