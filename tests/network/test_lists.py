"""Candidates and sets."""

import numpy as np
import onnxruntime
import pytest
from environments.lists import Jobs, Lanes, gap_closed, numbers
from gymnasium import spaces
from network.networks import shaken

import qlearn
from qlearn import QlearnError
from qlearn.deep.network import pop_art
from qlearn.export import write
from qlearn.tasks.observations import read_batch
from qlearn.tasks.task import Task

RNG = np.random.default_rng(0)
TODAY = np.float32([0.3, -0.8, 1])


def untrained(task, algo="DQN", **settings):
    agent = getattr(qlearn, algo)(task, hidden=(8, 6), **settings)
    agent.policy.params = shaken(agent.policy.params)
    return agent


def rows(count, columns=3):
    return RNG.normal(0, 3, (count, columns)).astype(np.float32)


@pytest.fixture(scope="module")
def keyed():
    return untrained(Jobs(4, form="keyed", mask="observation", wait=True), quantiles=2)


@pytest.fixture(scope="module")
def listed():
    return untrained(Jobs(4, wait=True), read_as="candidates")


def shown(jobs, mask=None):
    mask = np.ones(len(jobs) + 1, np.int8) if mask is None else np.int8(mask)
    return {"candidates": jobs, "today": TODAY, "action_mask": mask}


def test_a_row_takes_its_value_with_it_and_waiting_keeps_its_own(keyed):
    jobs, order = rows(7), RNG.permutation(7)
    q = keyed.q_values(shown(jobs))
    assert len(np.unique(q.round(4))) == 8
    assert keyed.q_values(shown(jobs[order])) == pytest.approx(q[[*order, 7]], abs=1e-5)
    assert keyed.act(shown(jobs)) == q.argmax()


def test_masked_rows_are_padding_and_other_rows_are_context(keyed):
    jobs = rows(7)
    q = keyed.q_values(shown(jobs[:2]))
    padded = keyed.q_values(shown(jobs, [1, 1, 0, 0, 0, 0, 0, 1]))
    assert padded[[0, 1, 7]] == pytest.approx(q, abs=1e-5)
    assert abs(keyed.q_values(shown(jobs))[0] - q[0]) > 1e-4


def test_a_sequence_offers_its_rows_and_what_a_mask_adds(listed):
    short, long = ({"jobs": tuple(rows(count)), "today": TODAY} for count in (2, 7))
    both = listed.q_values([short, long])
    assert both[0, :2] == pytest.approx(listed.q_values(short)[:2], abs=1e-5)
    assert listed.act([short, long]).tolist() == [both[0, :2].argmax(), both[1].argmax()]
    assert listed.act(long, [0] * 7 + [1]) == 7
    with pytest.raises(QlearnError, match="mask has shape"):
        listed.act(long, [1] * 5)


@pytest.mark.parametrize("length", [1, 3, 7])
def test_an_exported_model_takes_any_length(keyed, listed, length, tmp_path_factory):
    def run(agent, **given):
        path = tmp_path_factory.getbasetemp() / f"{id(agent)}.onnx"
        path.exists() or write(agent, path)
        inputs = {name.replace("obs_", "obs."): x[None] for name, x in given.items()}
        q, action = onnxruntime.InferenceSession(path).run(["q_values", "action"], inputs)
        return pytest.approx(q[0], abs=1e-4), action[0]

    jobs, mask = rows(length), np.arange(length + 1) != 0
    seen = shown(jobs, mask)
    found = run(keyed, **{f"obs_{key}": value for key, value in seen.items()})
    assert found == (keyed.q_values(seen), keyed.act(seen))
    seen, given = {"jobs": jobs, "today": TODAY}, {"obs_jobs": jobs, "obs_today": TODAY}
    assert run(listed, **given) == (listed.q_values(seen), listed.act(seen))
    assert run(listed, **given, mask=mask)[1] == listed.act(seen, mask)


@pytest.mark.parametrize(("form", "algo"), [("sequence", "DQN"), ("array", "DRQN")])
def test_shuffling_a_set_changes_no_value(form, algo):
    agent, cars = untrained(Lanes(form=form), algo, read_as="set", longest_list=8), rows(8, 2)
    q = agent.q_values(cars)
    assert agent.q_values(RNG.permutation(cars)) == pytest.approx(q, abs=1e-5)
    assert abs(agent.q_values(cars[:7]) - q).max() > 1e-4


@pytest.mark.parametrize("form", ["keyed", "array"])
def test_a_new_value_scale_keeps_the_candidates_values(form):
    env = Jobs(4, form=form, mask="observation", wait=True)
    policy = untrained(env, quantiles=2).policy
    old = policy.params.values
    new = old._replace(mean=old.mean + 3, std=old.std * 5)
    weights = pop_art.rescaled(policy.spec, policy.params.weights, old, new)
    after = type(policy)(policy.spec, policy.params._replace(weights=weights, values=new), [])
    leaves, _ = read_batch(policy.leaves, env.reset(seed=0)[0])
    assert after.q_values(leaves) == pytest.approx(policy.q_values(leaves), abs=1e-4)


def test_a_sequences_members_become_rows():
    record = spaces.Dict(kind=spaces.Discrete(3, start=1), size=numbers())
    members = {"kind": np.array([3, 1]), "size": np.array([0.5, 0])}
    for stack, given in (
        (True, members),
        (False, [{"kind": 3, "size": 0.5}, {"kind": 1, "size": 0}]),
    ):
        (leaf,) = Task.open((spaces.Sequence(record, stack=stack), spaces.Discrete(2))).leaves
        assert leaf.read(given).tolist() == [[0, 0, 1, 0.5, 1], [1, 0, 0, 0, 1]]
    with pytest.raises(QlearnError, match="outside its space"):
        leaf.read([{"kind": 0, "size": 1}])


def test_limits_and_misfits_are_refused(keyed):
    with pytest.raises(QlearnError, match="1,025 rows, and a list may have 1,024"):
        keyed.act(shown(rows(1025)))
    with pytest.raises(QlearnError, match="Raise longest_list"):
        qlearn.DQN(Lanes(fewest=5), read_as="set", longest_list=4).spec.inputs.encode(
            [np.ones((1, 5, 3))]
        )
    with pytest.raises(QlearnError, match="at least one for each row"):
        qlearn.DQN(Lanes(form="array"), read_as="candidates")
    with pytest.raises(QlearnError, match="same spaces"):
        qlearn.DQN(Jobs(4, form="keyed"), eval_task=Jobs(9, form="keyed", wait=True))


@pytest.mark.parametrize(
    ("shape", "actions", "settings", "kinds"),
    [
        ((6, 3), 6, {}, ["Numbers", "Rows"]),
        ((6, 6), 6, {"read_as": "grid"}, ["Grid"]),
        ((6, 3), 4, {}, ["Numbers"]),
        ((6, 3), 8, {"read_as": "candidates"}, ["Rows"]),
    ],
)
def test_an_array_that_only_looks_like_a_list_is_also_read_whole(shape, actions, settings, kinds):
    agent = qlearn.DQN((numbers(*shape), spaces.Discrete(actions)), **settings)
    assert [type(part).__name__ for part in agent.spec.inputs.parts] == kinds


def test_a_guessed_list_of_another_length_is_read_as_candidates_alone():
    agent = untrained(Jobs(4, form="array", mask="observation", wait=True), frames=2)

    def values(jobs):
        return agent.q_values({"jobs": jobs, "today": TODAY, "action_mask": [1] * (len(jobs) + 1)})

    for length, has_order in ((2, False), (4, True), (7, False)):
        jobs = rows(length)
        q, reversed_q = values(jobs), values(jobs[::-1])
        assert len(np.unique(q.round(4))) == length + 1
        assert np.allclose([*reversed_q[-2::-1], reversed_q[-1]], q, atol=1e-4) != has_order


def test_a_policy_that_learned_on_short_lists_is_saved_and_plays_long_ones(tmp_path):
    settings = {"hidden": (32,), "learning_rate": 0.005, "prioritized": True, "n_step": 2}
    agent = qlearn.train(lambda: Jobs(5, mask=None), steps=6000, longest_list=5, **settings)
    assert agent.recipe["read_as"].value == "candidates"
    agent.save(tmp_path)
    longer = qlearn.load(tmp_path, eval_task=lambda: Jobs(20, 20, mask=None))
    assert gap_closed(longer, Jobs(20, 20, mask=None), 100) > 0.8
    assert longer.evaluate(10).mean > 0 > longer.evaluate_random_play(10).mean
