"""A model written as a table, and what ends an episode where no action is legal."""

import io
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from toys import SMALL, Toy

import qlearn
from qlearn import QlearnError
from qlearn.deep.sources.batched_task import BatchedTask

# Waiting pays 1. A gamble pays 8 and ends one time in four, and otherwise nothing changes.
# At gamma 0.5, waiting for ever is worth 2, and gambling v = 2 + 0.375 v = 3.2.
TABLE = """\
from,action,to,probability,reward
home,wait,home,1,1
home,gamble,rich,0.25,8
home,gamble,home,0.75,0
"""


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "My model;;\n\n" + TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("0.25", "1/4").replace("0.75", "75%").replace(",", " "),
        "p,r,s',a,s\n1,1,0,0,0\n.125,6,1,1,0\n.125,10,1,1,0\n.75,0,0,1,0\n",
        "state,action,next_state,prob,reward,done\n0,0,0,1,1,\n0,1,0,.25,8,true\n0,1,0,.75,0,0\n",
        TABLE.replace("gamble", "WAIT"),
        TABLE.replace("home,0.75", "HOME,0.75").replace(",", "|").replace("\n", "\n-|-|-|-|-\n", 1),
    ],
    ids=range(7),
)
def test_a_table_of_outcomes_is_solved(cli, text):
    Path("model.csv").write_text(text)
    found = cli("solve", "model.csv", "--gamma", 0.5, "--json").json
    assert (found["start_value"], found["policy"][0]) == (pytest.approx(3.2), 1)


def test_thirds_may_be_rounded_and_a_misspelled_state_shows(cli):
    rows = [f"worn,run,{after},0.33,3" for after in ("worn", "wron", "broken")]
    Path("model.csv").write_text("\n".join(["from,action,to,p,reward", *rows]))
    out = cli("solve", "model.csv", "--gamma", 1).out
    assert "worth 4.5\n" in out and "wron, broken" in out


def test_its_run_needs_no_file(cli):
    Path("model.csv").write_text(TABLE)
    assert cli("train", "model.csv", "--gamma", 0.5, "--steps", 50_000, "--out", "run").code == 0
    Path("model.csv").unlink()
    assert cli("eval", "run", "--json").json["mean_return"] == 8
    assert qlearn.load("run").task.action_names == ["wait", "gamble"]


def test_a_frame_is_a_model_too_and_no_log():
    frame = pd.read_csv(io.StringIO(TABLE))
    assert qlearn.solve(frame, gamma=0.5).start_value == pytest.approx(3.2)
    with pytest.raises(QlearnError, match="is a model"):
        qlearn.Dataset(frame, action="action", reward="reward")
    assert len(qlearn.Dataset(frame.assign(probability=0.4), action="action", reward="reward")) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25", "0.5", r"'gamble' in state 'home' \(line 3\) sum to 1.25"),
        (",8", ",lots", "reward on line 3 must be a number"),
        (TABLE, TABLE.replace(",8", ",1.800").replace(",", ";"), "line 3's reward.*thousands"),
        ("home,1,1", "home,0.99,1", "sum to 0.99"),
        ("reward", "cost", "no column named reward"),
        ("rich", "", "Line 3 of the model"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    (tmp_path / "model.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(QlearnError, match=message):
        qlearn.solve(tmp_path / "model.csv")


@pytest.mark.parametrize("pair", [(2048, 3), (None, spaces.Discrete(3))])
def test_sizes_are_no_spaces(pair):
    with pytest.raises(QlearnError, match="not a pair of spaces"):
        qlearn.TabularQ(pair)


class DeadEnd(qlearn.CompiledTask):
    observation_space, action_space, max_steps = spaces.Discrete(2), spaces.Discrete(2), 9

    def reset(self, noise):
        return jnp.int32(0)

    def step(self, state, action, noise):
        return jnp.int32(1), jnp.float32(3), False

    def mask(self, state):
        return jnp.full(2, state == 0)


def test_an_episode_ends_where_no_action_is_legal():
    masks = [[1, 1], [0, 0]]
    stepped = Toy(lambda s, a, rng: (1, 3.0, False), 2, 2, masks=masks)
    assert qlearn.train(stepped, "q", steps=200, learning_rate=1).q_table[0].tolist() == [3, 3]
    own = qlearn.TabularQ((spaces.Discrete(2), spaces.Discrete(2)), learning_rate=1, initial_q=9)
    own.update(0, 1, 3, 1, False, next_mask=[0, 0])
    assert own.q_table[0, 1] == 3
    model = qlearn.MDP([[[0, 1], [0, 1]]] * 2, np.full((2, 2), 3), mask=masks)
    assert qlearn.solve(model).start_value == 3
    agent, noise = qlearn.DQN(DeadEnd, **SMALL), np.zeros((1, 1), np.float32)
    compiled = BatchedTask.of(agent.task, agent.policy.spec)
    assert compiled.step(compiled.reset(noise), np.zeros(1, np.int32), noise)[2].tolist() == [True]
