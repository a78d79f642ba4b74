import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from export import agents
from gymnasium import spaces
from network.networks import shaken

import qlearn
from qlearn.export import write
from qlearn.tasks.spaces import pick

STEPS, BATCH = 5, 7


def expect(agent, observations, masks):
    """Each output by name, with the axes (step, batch, ...)."""
    agent.reset()
    answers = []
    for batch, mask in zip(observations, masks, strict=True):
        q, action = agent.q_values(batch), agent.act(batch, mask)
        leaves = {leaf.name: pick(action, leaf.path) for leaf in agent.task.actions.leaves}
        answers.append({"q_values": q} | leaves)
    return {name: np.array([answer[name] for answer in answers]) for name in answers[0]}


def session_of(agent, folder):
    write(agent, folder / "policy.onnx")
    return onnxruntime.InferenceSession(folder / "policy.onnx")


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """For each kind of agent, its own answers and those of ONNX Runtime."""
    folder, expected = tmp_path_factory.mktemp("models"), {}
    for name, make in agents.MAKERS.items():
        agent, rng = make(), np.random.default_rng(0)
        write(agent, folder / f"{name}.onnx")
        space, actions = agent.task.env.observation_space, agent.task.actions
        space.seed(0)  # as in training, so a sparse table has met the first of these and no others
        observed = [[space.sample() for _ in range(BATCH)] for _ in range(STEPS)]
        one_each = [np.eye(n)[rng.integers(n, size=(STEPS, BATCH))] for n in actions.dimensions]
        masks = np.concatenate(one_each, axis=-1) + rng.random((STEPS, BATCH, actions.width)) > 0.6
        arrays = {
            leaf.name.replace("observation", "obs"): [list(map(leaf.pick, row)) for row in observed]
            for leaf in agent.task.leaves
        }
        np.savez(folder / f"{name}.in.npz", mask=masks, **arrays)
        masked = expect(agent, observed, masks)
        expected[name] = {
            "masked": masked,
            "unmasked": expect(agent, observed, [None] * STEPS),
            "alone": {output: array[:, :1] for output, array in masked.items()},
        }
    script = Path(__file__).with_name("bare_runtime.py")
    done = subprocess.run([sys.executable, script, folder], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder, expected


@pytest.mark.parametrize("name", agents.MAKERS)
def test_onnx_runtime_gives_the_same_values_and_actions(played, name):
    folder, expected = played
    onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
    found = np.load(folder / f"{name}.out.npz")
    for way, outputs in expected[name].items():
        np.testing.assert_allclose(found[f"{way} q_values"], outputs["q_values"], 1e-4, 1e-4)
        for leaf in outputs.keys() - {"q_values"}:
            np.testing.assert_array_equal(found[f"{way} {leaf}"], outputs[leaf], strict=True)
    # The comparison means something only if the mask and the observation matter.
    (q, free, *_), (_, masked, *_) = (expected[name][w].values() for w in ("unmasked", "masked"))
    assert (free != masked).any()
    assert name == "empty sparse table" or not np.allclose(q, q[0, 0], atol=1e-2)


def test_a_sparse_table_meets_both_known_and_unknown_states(played):
    known = played[1]["sparse table"]["unmasked"]["q_values"].any(axis=-1)
    assert known.sum() == 11


def test_inputs_have_the_environments_own_names_shapes_and_types(played):
    def inputs(name):
        session = onnxruntime.InferenceSession(played[0] / f"{name}.onnx")
        return {each.name: (each.type, each.shape) for each in session.get_inputs()}

    assert inputs("dict") == {
        "obs.count": ("tensor(int64)", ["batch", 1]),
        "obs.gear": ("tensor(int64)", ["batch"]),
        "obs.inner.0": ("tensor(int8)", ["batch", 2]),
        "obs.inner.1": ("tensor(int64)", ["batch", 2]),
        "obs.speed": ("tensor(double)", ["batch", 2]),
    }
    assert inputs("large image")["obs"] == ("tensor(uint8)", ["batch", 3, 50, 53])
    assert "memory" not in inputs("vector")
    assert inputs("stacked image")["memory"] == ("tensor(float)", ["batch", 2 * 17 * 16])


def test_a_number_on_an_edge_falls_into_the_upper_bin(tmp_path):
    agent = agents.table(agents.box(1), bins=4, limits=[(-40, 40)])
    session = session_of(agent, tmp_path)
    observed = np.float32([[-1e9], [-20.001], [-20], [0], [19.999], [20], [1e9]])
    (q,) = session.run(["q_values"], {"obs": observed})
    np.testing.assert_array_equal(q, agent.q_table[[0, 0, 1, 2, 2, 3, 3]])


def test_an_operation_with_no_translation_is_named(tmp_path):
    agent = agents.network(agents.box(4), encoder=eqx.nn.Lambda(jnp.sort))
    with pytest.raises(qlearn.QlearnError, match=r"`sort`.*can't write as ONNX"):
        write(agent, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("actions", "mask", "only"),
    [(spaces.Discrete(3), [0, 0, 1], 2), (agents.PAIRS, [0, 1, 1, 0, 0], [2, -1])],
)
def test_a_mask_in_the_observation_is_obeyed(tmp_path, actions, mask, only):
    space = spaces.Dict(at=agents.box(2), action_mask=spaces.MultiBinary(len(mask)))
    agent = agents.network(space, actions)
    agent.policy.needs_mask = True
    at = np.float32(np.random.default_rng(0).normal(size=(20, 2)))
    feed = {"obs.at": at, "obs.action_mask": np.int8([mask] * 20)}
    assert session_of(agent, tmp_path).run(["action"], feed)[0].tolist() == [only] * 20


def test_a_network_that_learned_with_masks_needs_one(tmp_path):
    agent = agents.network(agents.box(2))
    agent.policy.needs_mask = True
    with pytest.raises(ValueError, match="mask"):
        session_of(agent, tmp_path).run(None, {"obs": np.zeros((1, 2), np.float32)})


def test_no_model_has_control_flow_or_optional_types(played):
    for path in played[0].glob("*.onnx"):
        graph = onnx.load(path).graph
        assert all(value.type.HasField("tensor_type") for value in graph.input)
        assert not {node.op_type for node in graph.node} & {"If", "Loop", "Scan"}


def test_a_games_model_plays_either_side_as_act_does(tmp_path):
    game = pytest.importorskip("pettingzoo.classic.tictactoe_v3")
    agent, env = qlearn.DQN(game.env, hidden=(8,)), game.env()
    agent.policy.params = shaken(agent.policy.params)
    session = session_of(agent, tmp_path)
    env.reset()
    while not any(env.terminations.values()):
        observation = env.last()[0]
        feed = {f"obs.{key}": array[None] for key, array in observation.items()}
        (action,) = session.run(["action"], feed)[0]
        assert observation["action_mask"][action]
        assert action == agent.act(observation)
        env.step(action)


@pytest.mark.parametrize("dtype", ["u2", "i1"])
def test_a_picture_of_unusual_whole_numbers_exports(tmp_path, dtype):
    space = spaces.Box(0, 100, (50, 50), dtype, seed=0)
    agent, pictures = agents.network(space, frames=1), np.array([space.sample() for _ in range(2)])
    (q,) = session_of(agent, tmp_path).run(["q_values"], {"obs": pictures})
    np.testing.assert_allclose(q, agent.q_values(pictures), rtol=1e-3, atol=1e-4)


def test_a_logs_categories_are_matched_as_act_matches_them(tmp_path):
    wards = ["ICU", "day (2+)", "Süd", "Straße", "", "a|b"]
    log = {"ward": wards * 40, "a": [0, 1, 1] * 40 + [1, 0, 0] * 40, "r": np.arange(240) % 6}
    data = qlearn.Dataset(log, observation="ward", action="a", reward="r")
    agent = qlearn.train(data, "q", learn_from="transitions")
    words = [*wards, " icu\t", "DAY (2+)\xa0", "SU\u0308D", "STRASSE", "  ", "a", "day 22"]
    (q,) = session_of(agent, tmp_path).run(["q_values"], {"obs.ward": np.array(words, object)})
    np.testing.assert_allclose(q, agent.q_values({"ward": words}), rtol=1e-3, atol=1e-4)
    assert len(np.unique(q, axis=0)) >= len(wards)
