"""Many open episodes in a loop of the user's own, and a game's signs there."""

import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.classic.tictactoe import tictactoe
from toys import SMALL

import qlearn
from qlearn import QlearnError

NETWORK = {name: value for name, value in SMALL.items() if name != "envs"}
SPACES = spaces.Discrete(3), spaces.Discrete(2)


def drqn(**settings):
    """Of one shape whatever its first steps show, so that it compiles once."""
    fixed = {"frames": 1, "sequence_length": 32, "exploration": "epsilon-greedy"}
    return qlearn.DRQN((spaces.Box(0, 1e5, (1,)), spaces.Discrete(2)), **NETWORK | fixed | settings)


def recall(agent, streams, steps, named=True):
    """A cue must be repeated two steps later. Calls arrive in any order."""
    rng, episodes, chosen = np.random.default_rng(0), {}, {}
    while agent.steps < steps:
        who = int(rng.integers(streams))
        cue, age = episodes.setdefault(who, (int(rng.integers(2)), 0))
        obs, stream = [2 if age else cue], who if named else None
        if who not in chosen:
            chosen[who] = agent.act(obs, explore=True, stream=stream)
            continue
        action = chosen.pop(who)
        agent.update(
            obs, action, float(action == cue) if age == 2 else -1, [2], age == 2, stream=stream
        )
        episodes[who] = (int(rng.integers(2)), 0) if age == 2 else (cue, age + 1)
    return agent


def test_a_hundred_streams_teach_a_drqn_to_remember(tmp_path):
    agent = recall(drqn(steps=4000, gamma=1), 100, 4000)
    assert {(row["length"], row["return"]) for row in agent.episodes} == {(3, -1), (3, -2)}
    agent.save(tmp_path / "run")
    agent = recall(qlearn.load(tmp_path / "run"), 5, 4200)
    for shown in ([0, 1], [2, 2]):
        for stream, obs in zip("ab", shown, strict=True):
            agent.act([obs], stream=stream)
    assert agent.q_values([2], stream="b") == pytest.approx([0, 1], abs=0.25)
    assert [agent.act([2], stream=stream) for stream in "ab"] == [0, 1]
    agent.reset("a")
    assert agent.q_values([2], stream="a").tolist() == agent.q_values([2], stream="new").tolist()


def test_a_networks_rows_are_linked_within_their_streams():
    agent = drqn(steps=3000, warmup=2900)
    places = 1000 * np.arange(40)
    for who in np.random.default_rng(0).integers(40, size=3000).tolist():
        agent.update([places[who]], 0, 0.0, [places[who] + 1], False, stream=who or None)
        places[who] += 1
    replay = agent.learner.state.replay
    seen, following = (
        np.asarray(x)[:3000] for x in (replay.rows.observation.vector, replay.following)
    )
    gaps = (seen[following] - seen).tolist()
    assert (gaps.count([1]), gaps.count([0])) == (3000 - 40, 40)


def test_each_stream_has_its_own_trace():
    task = spaces.Discrete(5), spaces.Discrete(1)
    agent = qlearn.SARSA(task, gamma=1, trace_decay=0.5, learning_rate=1)
    agent.update(0, 0, 0.0, 1, False, stream="a")
    agent.update(2, 0, 0.0, 3, False, stream="b")
    agent.update(1, 0, 8.0, 4, True, stream="a")
    agent.update(3, 0, -2.0, 4, True, stream="b")
    assert agent.q_table.ravel().tolist() == pytest.approx([4, 8, -1, -2, 0])


def test_streams_that_act_together_explore_apart():
    for agent in (
        qlearn.TabularQ((spaces.MultiDiscrete([3]), SPACES[1]), epsilon=1),
        drqn(longest_hold=1),
    ):
        assert 70 < sum(agent.act([0], explore=True, stream=who) for who in range(200)) < 130


def test_a_stream_that_ends_frees_what_it_held():
    agent = qlearn.SARSA(SPACES, trace_decay=0.9, steps=10**6)
    agent.update(0, 0, 0.0, 1, False, stream="first")
    tracemalloc.start()
    for who in range(2000):
        agent.update(0, 0, 0.0, 1, False, stream=who)
        agent.update(1, 0, 0.0, 2, True, stream=who) if who % 2 else agent.reset(who)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 400_000  # each open stream's trace takes 2,000 bytes


@pytest.mark.parametrize("streams", [2, 100])
def test_episodes_that_take_turns_with_no_stream_are_refused(streams):
    with pytest.raises(QlearnError, match="stream="):
        recall(
            qlearn.TabularQ((spaces.MultiDiscrete([3]), SPACES[1])), streams, 60_000, named=False
        )


@pytest.mark.parametrize("move", [lambda s, a: s, lambda s, a: 0, lambda s, a: min(s + a, 9)])
def test_unrelated_steps_are_not_taken_for_such_episodes(move):
    agent = qlearn.TabularQ((spaces.Discrete(10), spaces.Discrete(2)), gamma=0, steps=3000)
    for state in np.random.default_rng(0).integers(10, size=3000).tolist():
        action = agent.act(state, explore=True)
        agent.update(state, action, float(action), move(state, action), False)
    assert agent.q_table.tolist() == [[0, 1]] * 10


def test_a_mask_that_allows_nothing_ends_the_episode():
    agent = qlearn.TabularQ(SPACES, initial_q=5, learning_rate=1)
    agent.act(0, [1, 1], explore=True, stream=7)
    agent.update(0, 1, 2.0, 1, False, False, [0, 0], stream=7)
    assert (agent.q_values(0)[1], agent.episodes[0]["terminated"]) == (2, True)


def test_in_a_game_the_next_players_value_changes_sign():
    agent, game = qlearn.TabularQ(tictactoe.env, gamma=0.5, learning_rate=1), tictactoe.env()
    for _ in range(2):
        game.reset()
        for square in (8, 0, 7, 1, 3, 2):  # the second player wins
            mover, before = game.agent_selection, game.last()[0]
            game.step(square)
            after = game.observe(game.agent_selection)
            agent.update(before, square, game.rewards[mover], after, game.terminations[mover])
            if square == 3:
                blunder = before
    assert agent.q_values(blunder)[3] == -0.5
    assert [row["return"] for row in agent.episodes] == [-1, -1]


def test_a_pair_of_spaces_is_told_when_the_turn_passes():
    agent = qlearn.TabularQ(SPACES, gamma=0.5, learning_rate=1)
    agent.update(2, 0, 4.0, None, True)
    agent.update(0, 0, 0.0, 2, False, turn_passes=True)
    agent.update(1, 0, 0.0, 2, False, turn_passes=False)
    assert agent.q_table[:, 0].tolist() == [-2, 2, 4]
