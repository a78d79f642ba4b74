import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from qlearn.tasks.builtin.pong import BlindPong, PixelPong, Pong
from qlearn.tasks.registry import JAX_PORTS
from qlearn.tasks.task import Task


@pytest.mark.parametrize("name", JAX_PORTS)
def test_jax_ports_follow_gymnasium_step_by_step(name):
    port, env, rng = JAX_PORTS[name], gym.make(name), np.random.default_rng(0)
    step, endings = jax.jit(port.step), 0
    assert port.max_steps == env.spec.max_episode_steps
    observation, _ = env.reset(seed=0)
    for _ in range(1500):
        # Pushing along the motion pumps energy in, and so reaches walls and goals.
        top = env.action_space.n - 1
        action = int(rng.integers(top + 1) if rng.random() < 0.1 else top * (observation[-1] > 0))
        state, reward, ended = step(np.float32(env.unwrapped.state), action, np.zeros(4, "f4"))
        observation, true_reward, terminated, truncated, _ = env.step(action)
        np.testing.assert_allclose(port.observe(np.asarray(state)), observation, atol=2e-4)
        assert (reward, ended) == (true_reward, terminated)
        endings += terminated
        if terminated or truncated:
            observation, _ = env.reset()
    assert endings

    true_starts = [(env.reset(), env.unwrapped.state)[1] for _ in range(500)]
    for noise, extreme in (0, np.min), (1, np.max):
        start = port.reset(np.full(port.draws, noise, "f4"))
        np.testing.assert_allclose(start, extreme(true_starts, axis=0), atol=0.004)


def test_a_jax_port_stands_in_only_for_the_plain_id():
    assert Task.open("CartPole-v1").compiled is JAX_PORTS["CartPole-v1"]
    assert Task.open("CartPole-v1", {"sutton_barto_reward": True}).compiled is None
    assert Task.open("CartPole-v1", {"max_episode_steps": 9}).compiled is None
    assert Task.open(gym.make("CartPole-v1")).compiled is None
    assert Task.open(lambda: gym.make("CartPole-v1")).compiled is None


def toward(height, state):
    return 1 - (height - state[:, 5] > 0.015) + (height - state[:, 5] < -0.015)


def aim_ahead(state, rng):
    x, y, across, upward = state[:, :4].T
    unfolded = (y + upward * np.ceil((1 - x) / 0.04)) % 2
    return toward(np.where(across > 0, np.minimum(unfolded, 2 - unfolded), 0.5), state)


@pytest.mark.parametrize(
    ("player", "low", "high"),
    [
        (lambda state, rng: rng.integers(3, size=len(state)), 0.17, 0.23),
        (lambda state, rng: toward(state[:, 1], state), 0.65, 0.73),
        (aim_ahead, 1, 1),
    ],
)
def test_pong_takes_anticipation(player, low, high):
    rng, pong, games = np.random.default_rng(0), Pong(), 2000
    step = jax.jit(jax.vmap(pong.step))
    state = jax.vmap(pong.reset)(rng.random((games, 2), "f4"))
    returns, over = np.zeros(games), np.zeros(games, bool)
    hits = 0
    for _ in range(pong.max_steps):
        state, rewards, ended = step(
            state, player(np.asarray(state), rng), rng.random((games, 2), "f4")
        )
        hits += (np.asarray(rewards)[~over] == 10).sum()
        returns += np.asarray(rewards) * ~over
        over |= np.asarray(ended)
    assert low <= hits / (hits + over.sum()) <= high
    assert pong.figures(returns, over)["hit_rate"] == pytest.approx(hits / (hits + over.sum()))


@pytest.mark.parametrize("xp", [np, jax.numpy])
@pytest.mark.parametrize(
    ("state", "action", "after", "reward"),
    [
        ([0.5, 0.99, 0.04, 0.03, 0.5, 0.5], 0, [0.54, 0.98, 0.04, -0.03, 0.53, 0.53], 0),
        ([0.98, 0.55, 0.04, 0, 0.55, 0.5], 1, [0.98, 0.55, -0.04, 0.03, 0.55, 0.5], 10),
        ([0.98, 0.55, 0.04, 0, 0.55, 0.11], 2, [1, 0.55, 0.04, 0, 0.55, 0.1], -10),
        ([0.02, 0.5, -0.04, 0, 0.5, 0.5], 1, [0.02, 0.5, 0.04, 0.03, 0.5, 0.5], 0),
        ([0.02, 0.9, -0.04, 0, 0.2, 0.5], 1, [0.5, 0.35, -0.04, 0.03, 0.23, 0.5], 0),
    ],
    ids=["bounce", "hit", "miss", "return", "serve"],
)
def test_pong_rules(xp, state, action, after, reward):
    found = Pong().step(xp.array(state, "f4"), action, xp.array([0.25, 0.75], "f4"))
    np.testing.assert_allclose(found[0], after, atol=1e-6)
    assert found[1:] == (reward, reward < 0)


def test_the_other_pongs_show_less():
    state = np.array([0.5, 1, 0.04, 0.02, 0.1, 0.9], "f4")
    assert BlindPong().observe(state).tolist() == state[[0, 1, 4, 5]].tolist()
    picture = PixelPong().observe(state)[..., 0]
    assert picture[0, 7:9].tolist() == [128, 128]  # the ball, at the top
    assert (picture[-1, 0], picture[0, 0], picture[0, -1], picture[-1, -1]) == (255, 0, 255, 0)


@pytest.mark.parametrize("name", ["Pong", "PongBlind", "PongPixels"])
def test_pongs_are_gymnasium_environments(name):
    check_env(gym.make(f"qlearn/{name}-v0").unwrapped)


def test_atari_needs_no_wrapper():
    task = Task.open("ALE/Pong-v5")
    observation, _ = task.env.reset(seed=0)
    assert (observation.shape, observation.dtype) == ((84, 84), np.uint8)
    ale = task.env.unwrapped.ale
    before = ale.getEpisodeFrameNumber()
    task.env.step(0)
    assert ale.getEpisodeFrameNumber() - before == task.description.arguments["frameskip"] == 4
    assert ale.getFloat("repeat_action_probability") == 0.25
    assert task.description.arguments["repeat_action_probability"] == 0.25
    assert task.clips_rewards


@pytest.mark.parametrize(
    ("name", "arguments", "sticky", "skips", "shape"),
    [
        ("BreakoutNoFrameskip-v4", {}, 0, {4}, (84, 84)),
        ("Breakout-v4", {}, 0, {2, 3, 4}, (84, 84)),
        ("ALE/Breakout-v5", {"obs_type": "ram", "difficulty": np.int64(0)}, 0.25, {4}, (128,)),
    ],
)
def test_an_atari_id_keeps_its_meaning(name, arguments, sticky, skips, shape):
    task = Task.open(name, arguments | {"max_episode_steps": 40})
    assert task.env.reset(seed=0)[0].shape == shape
    ale = task.env.unwrapped.ale
    frames, endings = [ale.getEpisodeFrameNumber()], []
    for _ in range(40):
        endings.append(task.env.step(0)[2:4])
        frames.append(ale.getEpisodeFrameNumber())
    assert set(np.diff(frames)) == skips
    assert endings == [(False, False)] * 39 + [(False, True)]
    assert ale.getFloat("repeat_action_probability") == sticky
    assert task.clips_rewards
