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

import qlearn
from qlearn.export import write

STEPS, BATCH = 5, 7


def expect(agent, observations, masks):
    agent.reset()
    answers = [
        (agent.q_values(batch), agent.act(batch, mask))
        for batch, mask in zip(observations, masks, strict=True)
    ]
    return [np.array(column) for column in zip(*answers, strict=True)]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """For each kind of agent, its own answers and those of ONNX Runtime."""
    folder, expected = tmp_path_factory.mktemp("models"), {}
    for name, make in agents.MAKERS.items():
        agent, rng = make(folder / f"{name} run"), np.random.default_rng(0)
        write(agent, folder / f"{name}.onnx")
        space, count = agent.task.observation_space, agent.task.actions.count
        space.seed(0)  # as in training, so a sparse table has met the first of these and no others
        seen = [[space.sample() for _ in range(BATCH)] for _ in range(STEPS)]
        masks = rng.random((STEPS, BATCH, count)) < 0.4
        masks |= rng.integers(count, size=(STEPS, BATCH, 1)) == np.arange(count)
        arrays = {
            part.name.replace("observation", "obs"): [list(map(part.pick, row)) for row in seen]
            for part in agent.task.leaves
        }
        np.savez(folder / f"{name}.in.npz", mask=masks, **arrays)
        masked = expect(agent, seen, masks)
        expected[name] = {
            "masked": masked,
            "unmasked": expect(agent, seen, [None] * STEPS),
            "alone": [column[:, :1] for column in masked],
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
    for way, (q, actions) in expected[name].items():
        np.testing.assert_allclose(found[f"{way} q_values"], q, rtol=0, atol=1e-4)
        np.testing.assert_array_equal(found[f"{way} action"], actions, strict=True)
    # The comparison means something only if the mask and the observation matter.
    (q, free), (_, masked) = expected[name]["unmasked"], expected[name]["masked"]
    assert (free != masked).any()
    assert name == "empty sparse table" or not np.allclose(q, q[0, 0], atol=1e-2)


def test_a_sparse_table_meets_both_known_and_unknown_states(played):
    known = played[1]["sparse table"]["unmasked"][0].any(axis=-1)
    assert known.sum() == 11


def test_inputs_have_the_environments_own_names_shapes_and_types(played):
    def inputs(name):
        session = onnxruntime.InferenceSession(played[0] / f"{name}.onnx")
        return {each.name: (each.type, each.shape) for each in session.get_inputs()}

    found = inputs("dict")
    assert found.pop("mask")[0] == "optional(tensor(bool))"
    assert found == {
        "obs.count": ("tensor(int64)", ["batch", 1]),
        "obs.gear": ("tensor(int64)", ["batch"]),
        "obs.inner.0": ("tensor(int8)", ["batch", 2]),
        "obs.inner.1": ("tensor(int64)", ["batch", 2]),
        "obs.speed": ("tensor(double)", ["batch", 2]),
    }
    assert inputs("large image")["obs"] == ("tensor(uint8)", ["batch", 3, 50, 53])
    assert "memory" not in inputs("vector")
    assert inputs("stacked image")["memory"] == ("tensor(float)", ["batch", 2 * 15 * 14])


def test_a_number_on_an_edge_falls_into_the_upper_bin(tmp_path):
    agent = agents.table(agents.box(1), bins=4, limits=[(-40, 40)])
    write(agent, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    seen = np.float32([[-1e9], [-20.001], [-20], [0], [19.999], [20], [1e9]])
    (q,) = session.run(["q_values"], {"obs": seen})
    np.testing.assert_array_equal(q, agent.q_table[[0, 0, 1, 2, 2, 3, 3]])


def test_an_operation_with_no_translation_is_named(tmp_path):
    agent = agents.network(tmp_path / "run", agents.box(4), encoder=eqx.nn.Lambda(jnp.sort))
    with pytest.raises(qlearn.QlearnError, match=r"`sort`.*can't write as ONNX"):
        write(agent, tmp_path / "policy.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
