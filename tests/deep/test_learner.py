import equinox as eqx
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from deep.corridors import Corridor, Forked
from gymnasium import spaces
from toys import SMALL, Match, Toy

import qlearn
from qlearn.algorithms.networks import PQN
from qlearn.deep import runtime
from qlearn.deep.network import network
from qlearn.tasks.compiled import CompiledEnv
from qlearn.tasks.transition import Transition


def same_state(ours, theirs):
    jax.tree.map(np.testing.assert_array_equal, ours.learner.state, theirs.learner.state)


def test_all_the_switches_at_once_learn_the_right_values():
    switches = {"prioritized": True, "n_step": 3, "trace_decay": 0.5, "quantiles": 3}
    agent = qlearn.DQN(Forked, gamma=0.5, steps=6000, target_period=100, **SMALL, **switches)
    values = agent.learn().learner.policy.q_values([np.arange(3)])
    assert values[:, :2].ravel()[1:] == pytest.approx([0.25, 0.125, 0.5, 0.25, 1], abs=0.05)


@pytest.mark.parametrize("task", [Corridor, lambda: gym.Wrapper(CompiledEnv(Corridor()))])
def test_pqn_learns_the_greedy_values_with_no_replay(task):
    agent = PQN(
        task, gamma=0.5, hidden=16, batch_size=32, envs=8, steps=6000, trace_decay=0
    ).learn()
    assert agent.q_values([0, 1, 2])[:, 1] == pytest.approx([0.25, 0.5, 1], abs=0.03)
    assert agent.learner.config.capacity < 1000


def test_a_compiled_task_is_evaluated_inside_compiled_code():
    agent = qlearn.train(Corridor, algo="dqn", gamma=0.5, steps=4000, **SMALL)
    played = agent.evaluate(30)
    assert (played.lengths.tolist(), played.mean, played.discounted_return) == ([3] * 30, 1, 0.25)
    assert played.action_counts.tolist() == [0, 90]
    assert agent.evaluate_random_play(50).returns.max() == 1  # and never the illegal step's 100
    with pytest.raises(qlearn.QlearnError, match="Give the mask"):
        agent.act(0)


def test_a_changed_compiled_task_is_compiled_again():
    class Pick(Corridor):
        good = 0

        def step(self, state, action, noise):
            return state, 1.0 * (action == self.good), True

        def mask(self, state):
            return None

    task = Pick()
    for task.good in (0, 1):
        assert qlearn.DQN(task, **SMALL).learn(600).act(0) == task.good


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"step": lambda _, s, a, n: (s + 1, jnp.where(s == 6, jnp.nan, 0), False)}, "NaN"),
        ({"mask": lambda _, s: jnp.where(s == 6, jnp.array([0, -jnp.inf]), 1)}, "0 and 1"),
    ],
)
def test_a_fault_in_a_compiled_task_names_its_step(method, message):
    onward = {"observation_space": spaces.Discrete(99), "max_steps": None}
    onward["step"] = lambda _, state, action, noise: (state + 1, 0.0, False)
    with pytest.raises(qlearn.QlearnError, match=f"step 7: .*{message}"):
        qlearn.train(
            type("Broken", (Corridor,), onward | method), "dqn", steps=80, envs=1, hidden=4
        )


def test_a_short_run_updates_or_says_why_not():
    agent = qlearn.train("CartPole-v1", steps=100, **SMALL)
    assert np.abs(agent.q_values(np.zeros(4))).min() > 0
    with pytest.raises(qlearn.QlearnError, match="never update"):
        qlearn.train("CartPole-v1", steps=1000, warmup=5000)


def test_steps_are_rounded_up_to_whole_vector_steps():
    assert qlearn.DQN("CartPole-v1", **SMALL).learn(1001).learn(1).steps == 1008


def python_cartpole():
    return gym.make("CartPole-v1", max_episode_steps=15)


@pytest.mark.parametrize("task", ["CartPole-v1", python_cartpole])
def test_where_a_run_is_split_changes_nothing(task):
    whole, split = (qlearn.DQN(task, steps=3000, **SMALL) for _ in range(2))
    for steps in (4, 128, 60, 1000, 332):
        split.learn(steps).learner.arrays()
    same_state(split.learn(), whole.learn())
    assert split.episodes == whole.episodes


@pytest.mark.parametrize("task", ["CartPole-v1", python_cartpole])
def test_updates_count_real_steps(task):
    agent = qlearn.train(task, steps=2000, warmup=400, steps_per_update=5, **SMALL)
    assert agent.learner.state.training.optimizer.updates == 320


def test_forgotten_experience_is_never_replayed():
    pays = [100.0]
    agent = qlearn.DQN(lambda: Toy(lambda s, a, rng: (0, pays[0], True)), **SMALL).learn(1004)
    agent.learner.forget_experience()
    agent.prepare().source.end_episodes()
    pays[0] = 90.0
    learner = agent.learn(1000).learner
    learner.metrics()
    assert (learner.steps, learner.state.replay.filled) == (2004, 1000)
    assert set(np.asarray(learner.state.replay.rows.reward)[:1000]) == {90}


def test_an_environment_that_takes_no_step_keeps_its_memory_and_its_place():
    agent = qlearn.DRQN((spaces.Box(0, 99, (1,)), spaces.Discrete(2)), envs=2, hidden=4, warmup=900)
    learner, rows = agent.learner, {0: [0], 1: [50]}
    for env, (first,) in rows.items():
        learner.start(env, [first], None)
    for stepping in ([0], [0, 1], [0], [], [1], [0, 1]):
        for env in stepping:
            rows[env].append(rows[env][-1] + 1)
        step = [Transition(1, 0.0, 1.0, False, rows[env][-1:], None, {}) for env in rows]
        learner.update([step[env] if env in stepping else None for env in rows])
    policy = learner.policy.copy()
    learner.metrics()
    replay = jax.device_get(learner.state.replay)
    stored = replay.rows.observation.vector[:7, 0]
    assert (learner.steps, stored.tolist()) == (7, [0, 1, 50, 2, 51, 3, 52])
    assert stored[replay.following[:7]].tolist() == [1, 2, 51, 3, 52, 3, 52]
    sequence = jax.tree.map(lambda array: array[[2, 4], None], replay.rows.observation)
    start, previous = np.zeros((1, 64), "f4"), np.array([[-1], [1]])
    cores = network.unroll(agent.spec, policy.params, sequence, previous, start)[1]
    np.testing.assert_allclose(replay.rows.core[[4, 6]], cores[:, 0], atol=1e-5)


@pytest.mark.parametrize(("offset", "unit", "prize"), [(1e5, 10, 1e-3), (0, 1e-5, 1e20)])
def test_raw_units_need_no_tuning(offset, unit, prize):
    pairs = [(np.float32([offset + unit * i]), i % 2) for i in range(3)]

    def task():
        env = Match(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), pairs)
        return gym.wrappers.TransformReward(env, lambda reward: reward * prize)

    q = qlearn.train(task, "dqn", steps=8000, **SMALL).q_values([obs for obs, _ in pairs])
    np.testing.assert_allclose(q / prize, [[1, 0], [0, 1], [1, 0]], atol=0.1)


def test_factored_actions_are_learned_with_priorities_and_memory():
    pairs = [(i, np.array([i, 1 - i] * 6)) for i in range(2)]

    class Shares(Match):
        def step(self, action):
            return 0, float(np.mean(action == self.right)), True, False, {}

    def task():
        return Shares(spaces.Discrete(2), spaces.MultiDiscrete([2, 3] * 6), pairs)

    agent = qlearn.DRQN(task, prioritized=True, sequence_length=4, steps=6000, **SMALL).learn()
    assert agent.task.actions.factored
    assert agent.evaluate(10).mean == 1


def test_a_large_layer_learns_in_bfloat16(monkeypatch):
    monkeypatch.setattr(runtime, "multiplies_bfloat16", lambda: True)
    agent = qlearn.train(Corridor, steps=12_000, gamma=0.9, **SMALL | {"hidden": (256, 256)})
    assert agent.q_values(np.arange(3))[:, 1] == pytest.approx([0.81, 0.9, 1], abs=0.01)
    (program,) = agent.prepare().source._run._compiled.values()
    assert "bf16" in program.as_text()


def test_atari_rewards_are_clipped_for_learning_only():
    agent = qlearn.DQN(lambda: Toy(lambda s, a, rng: (0, 50.0, True)), **SMALL)
    agent.task.clips_rewards = True
    agent.learn(2000)
    assert agent.q_values(0)[0] == pytest.approx(1, abs=0.02)
    assert agent.evaluate(3).mean == agent.metrics[-1]["train_return"] == 50


def test_weights_reach_the_loss_and_not_the_priorities():
    def task():
        return Toy(lambda s, a, rng: (0, 10.0 if rng.random() < 0.1 else 0.0, True))

    learner = qlearn.DQN(task, prioritized=True, steps=20_000, **SMALL).learn().learner
    q = learner.policy.q_values([np.zeros(1, int)]).item()
    assert q == pytest.approx(1, abs=0.25)  # unweighted, the draws would make it about 2.6
    leaves = np.ravel(learner.state.training.priorities.levels[0])[10_000:15_000]
    rich = np.asarray(learner.state.replay.rows.reward)[10_000:15_000] > 0
    assert np.median(leaves[rich]) / np.median(leaves[~rich]) == pytest.approx(9**0.6, rel=0.25)


def test_with_no_length_a_run_ends_when_solved_and_another_may_start_from_it(tmp_path):
    agent = qlearn.train("CartPole-v1", out=tmp_path)
    assert (agent.algo, agent.stopped) == ("dqn", "solved")
    assert agent.evaluate(20).mean >= 475
    warm = qlearn.train("CartPole-v1", start_from=tmp_path, steps=4000)
    assert warm.metrics[0]["epsilon"] == pytest.approx(0.1)
    assert min(row["score"] for row in warm.metrics) > 100  # random play scores 22


def test_an_encoder_of_ones_own_is_trained(tmp_path):
    encoder = eqx.nn.MLP(4, 5, 8, 1, key=jax.random.key(0))
    agent = qlearn.train(Corridor, encoder=encoder, steps=4000, out=tmp_path, **SMALL)
    assert agent.evaluate(5).mean == 1
    learned = agent.policy.params.weights.encoder["layers/0/weight"]
    assert 0 < np.abs(learned - encoder.layers[0].weight).max() < 0.5
    assert np.array_equal(qlearn.load(tmp_path, encoder=encoder).q_values(1), agent.q_values(1))


@pytest.mark.parametrize("parallel", ["threads", "processes"])
def test_parallel_stepping_changes_no_result(parallel):
    def values(**settings):
        agent = qlearn.train(
            "Taxi-v4", steps=600, **SMALL | {"envs": 2, "preset": "textbook"}, **settings
        )
        return agent.q_values(np.arange(500))

    assert np.array_equal(values(parallel=parallel), values(parallel="none"))
