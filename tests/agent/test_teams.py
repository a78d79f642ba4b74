"""Several agents in one environment."""

import copy

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from environments.teams import Crew
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.classic.rps import rps
from toys import SMALL

import qlearn
from qlearn import QlearnError
from qlearn.export import formats


class Script(ParallelEnv):
    """`rule(time, actions)` gives the rewards. `stays` has each agent's first and last time."""

    metadata = {"name": "script"}

    def __init__(self, rule, stays=None, cut=False):
        self.rule, self.stays, self.cut = rule, stays or {"a": (0, 1), "b": (0, 1)}, cut
        self.possible_agents = list(self.stays)

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.time = 0
        self.agents = [name for name, (first, _) in self.stays.items() if first == 0]
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        assert list(actions) == self.agents
        rewards = self.rule(self.time, actions)
        self.time += 1
        self.agents = [name for name, stay in self.stays.items() if self.time in range(*stay)]
        done = {name: name not in self.agents for name in [*actions, *self.agents]}
        flags = ({}, done) if self.cut else (done, {})
        return dict.fromkeys(done, 0 if self.cut else self.time), rewards, *flags, {}


def dilemma(time, actions):
    """Action 1 costs its agent 1, and gives the other 3."""
    return {"a": 3 * actions["b"] - actions["a"], "b": 3 * actions["a"] - actions["b"]}


class Messenger(ParallelEnv):
    """One agent sees a colour and says a word. The other hears it, and must name the colour."""

    metadata = {"name": "messenger"}
    possible_agents = ["speaker", "listener"]

    def observation_space(self, agent):
        return spaces.Discrete(2, start=5) if agent == "speaker" else spaces.Box(-1, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "speaker" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.rng = getattr(self, "rng", None) if seed is None else np.random.default_rng(seed)
        self.agents, self.colour, self.heard = self.possible_agents[:], self.rng.integers(2), 0
        return self.observe()

    def step(self, actions):
        assert actions["speaker"] in (0, 1) and actions["listener"] != 3
        is_over, self.heard = self.heard != 0, 2 * actions["speaker"] - 1
        reward = float(is_over and actions["listener"] == self.colour)
        (seen, infos), self.agents = self.observe(), [] if is_over else self.agents
        return seen, dict.fromkeys(seen, reward), dict.fromkeys(seen, is_over), {}, infos

    def observe(self):
        seen = {"speaker": 5 + self.colour, "listener": np.float32([self.heard])}
        return seen, {"listener": {"action_mask": np.int8([1, 1, 1, 0])}}


class Pairs(gym.Env):
    """Each of two agents is paid its number plus 1 for repeating its own observation."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def __init__(self, total=tuple):
        self.total = total

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = tuple(self.np_random.integers(3, size=2).tolist())
        return self.seen, {}

    def step(self, action):
        rewards = self.total([(i + 1) * (action[i] == self.seen[i]) for i in range(2)])
        return self.seen, rewards, True, False, {}


class Round(AECEnv):
    """Each player moves twice. Action 1 pays its mover 1, and the player before it 10."""

    metadata = {"name": "round"}

    def __init__(self, players="abc"):
        self.possible_agents = list(players)

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self.moves // len(self.agents)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = self.possible_agents[:], "a", 0
        self.infos, self.truncations = {}, {}
        self.terminations = dict.fromkeys(self.agents, False)

    def step(self, action):
        seat, self.moves = self.agents.index(self.agent_selection), self.moves + 1
        self.rewards = {self.agents[seat]: action, self.agents[seat - 1]: 10 * action}
        self.agent_selection = self.agents[self.moves % len(self.agents)]
        self.terminations = dict.fromkeys(self.agents, self.moves == 2 * len(self.agents))


@pytest.mark.parametrize(("cooperative", "action", "each"), [(None, 0, 0), (True, 1, 2)])
def test_each_learns_for_itself_unless_told_to_cooperate(cooperative, action, each):
    agent = qlearn.train(lambda: Script(dilemma), steps=2000, cooperative=cooperative)
    assert (agent.algo, agent.steps, agent.settings.cooperative) == ("q", 2000, bool(cooperative))
    assert agent.act({"a": 0, "b": 0}) == {"a": action, "b": action}
    assert ("VDN" in agent.notes()[0]) == bool(cooperative)
    score = agent.evaluate(5, baseline=lambda seen: {"a": 1, "b": 0})
    assert (score.mean, score.baseline.mean) == (2 * each, 2)
    assert score.info == {"return of a": each, "return of b": each}
    assert score.baseline.info == {"return of a": -1, "return of b": 3}


def test_a_table_nears_the_generated_tasks_optimum_and_is_saved_and_shown(tmp_path):
    agent = qlearn.train(Crew, task_args={"agents": 2}, steps=6000, out=tmp_path / "run")
    assert agent.recipe["cooperative"][1:3] == (True, "chosen")
    assert 0.85 < Crew(agents=2).share_of_gap(agent.evaluate(500).mean) < 1.1
    seen, again = Crew(agents=2).reset(0)[0], qlearn.load(tmp_path / "run", Crew)
    assert qlearn.load(tmp_path / "run").act(seen) == agent.act(seen)
    assert again.learn(100).steps == 6100
    assert "return of agent_1" in qlearn.report(again, tmp_path / "page.html").read_text()
    assert "agent_index 0" in str(qlearn.explain(again))


def test_a_copy_of_a_team_keeps_its_first_steps():
    agent = qlearn.TabularQ(Crew, task_args={"agents": 2}, steps=6000).learn(1023)
    copied = copy.deepcopy(agent).learn(10)
    assert copied.settings.cooperative
    assert copied.visits.sum() == agent.learn(10).visits.sum() > 2000


def comings(time, actions):
    return dict.fromkeys(actions, 2.0**time)


STAYS = {"a": (0, 2), "b": (1, 3)}


def test_agents_join_and_leave():
    alone = qlearn.train(Script(comings, STAYS), steps=3000, gamma=0.5, cooperative=False)
    values = alone.q_values({"a": 0, "b": 1})
    assert [*values["a"], *values["b"]] == pytest.approx([2, 2, 4, 4], abs=0.05)
    assert {(row["length"], row["return"]) for row in alone.episodes} == {(3, 9)}
    assert alone.evaluate(2).info == {"return of a": 3, "return of b": 6}
    team = qlearn.train(Script(comings, STAYS), steps=3000, gamma=0.5, cooperative=True)
    values = team.q_values({"a": 1, "b": 1})
    assert (values["a"] + values["b"]) / 2 == pytest.approx([6, 6], abs=0.1)


@pytest.mark.parametrize("cooperative", [False, True])
def test_a_time_limit_is_no_ending_for_a_team(cooperative):
    task = Script(comings, cut=True)
    agent = qlearn.train(task, steps=3000, gamma=0.5, cooperative=cooperative)
    best = np.mean([each.max() for each in agent.q_values((0, 0)).values()])
    assert best == pytest.approx(4 if cooperative else 2, abs=0.1)


def test_a_network_sums_the_values_of_agents_whose_spaces_differ_and_exports(tmp_path):
    agent = qlearn.train(Messenger, "dqn", steps=6000, gamma=1, cooperative=True, frames=1, **SMALL)
    score = agent.evaluate(40)
    assert (score.mean, score.predicted) == (2, pytest.approx(2, abs=0.3))
    with pytest.raises(QlearnError, match="mask"):
        agent.act({"listener": [1.0]})
    formats.write(agent, tmp_path / "team.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "team.onnx")
    for colour in (5, 6):
        word = agent.act({"speaker": colour}, {"speaker": [1, 1]})["speaker"]
        heard = np.float32([2 * word - 1])
        assert agent.act({"listener": heard}, {"listener": [1, 1, 1, 0]}) == {
            "listener": colour - 5
        }
        given = {"obs.agent_index": [0, 1], "obs.observation_0": [colour, 5]}
        given |= {"obs.observation_1": np.float32([[0], heard]), "mask": [[True] * 3 + [False]] * 2}
        found = session.run(["action"], {name: np.array(each) for name, each in given.items()})
        assert found[0].tolist() == [word, colour - 5]


def test_tuples_are_a_team_where_each_has_a_reward():
    agent = qlearn.train(Pairs, "q", steps=2000)
    assert agent.act((2, 0)) == (2, 0)
    assert agent.evaluate(10).info == {"return of agent 0": 1, "return of agent 1": 2}
    assert qlearn.TabularQ(Pairs(total=sum)).task.team is None


@pytest.mark.parametrize(("players", "values"), [("abc", [11, 11, 1]), ("ab", [11, 1])])
def test_each_player_learns_from_its_own_turns(players, values):
    agent = qlearn.train(lambda: Round(players), "q", steps=6000, epsilon=0.04, gamma=0.5)
    last = agent.q_values(dict.fromkeys(players, 1))
    assert [last[name][1] for name in players] == pytest.approx(values, rel=0.1)
    assert agent.q_values({"a": 0})["a"][1] == pytest.approx(11 + 5.5, rel=0.1)
    score = agent.evaluate(2)
    assert (score.mean, score.action_counts.tolist()) == (22 * len(players), [0, 4 * len(players)])


@pytest.mark.parametrize("make", [rps.env, rps.parallel_env])
def test_either_form_of_a_simultaneous_game_is_a_team(make):
    assert qlearn.TabularQ(make).task.team.form == "parallel"


def test_mistakes_are_named():
    agent = qlearn.TabularQ(Script(dilemma))
    for call, cause in [
        (lambda: agent.act({"c": 0}), "among the agents"),
        (lambda: agent.act({"a": 0}, explore=True), "stream="),
        (lambda: agent.evaluate(baseline=lambda seen: {"a": 0}), "none for 'b'"),
        (lambda: qlearn.TabularQ("FrozenLake-v1", cooperative=True), "no team"),
    ]:
        with pytest.raises(QlearnError, match=cause):
            call()
