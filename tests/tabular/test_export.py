import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import qlearn
from qlearn.export import write

MIXED = spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3, start=-1)])


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (spaces.Discrete(100), {}),
        (spaces.Discrete(10**7), {"initial_q": 3}),
        (MIXED, {"tilings": 4}),
        (spaces.Box(0, 1, (9,)), {"tilings": 4}),
    ],
)
def test_an_export_acts_alike_in_visited_and_unvisited_states(space, settings, tmp_path):
    """Action 2 is best on average, and action 1 in the first state."""
    agent = qlearn.TabularQ((space, spaces.Discrete(3)), learning_rate=1, **settings)
    space.seed(0)
    states = [space.sample() for _ in range(40)]
    for number, state in enumerate(states[:10]):
        for action, reward in enumerate([0, 1, 2] if number else [0, 5, 2]):
            agent.update(state, action, reward, state, True)
    write(agent, tmp_path / "table.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "table.onnx")
    leaves = zip(*states, strict=True) if space is MIXED else [states]
    feed = {x.name: np.array(leaf) for x, leaf in zip(session.get_inputs(), leaves, strict=False)}
    q, actions = session.run(["q_values", "action"], feed)
    np.testing.assert_allclose(q, agent.q_values(states))
    assert actions.tolist() == agent.act(states).tolist()
    unvisited = (q == settings.get("initial_q", 0)).all(axis=1)
    assert (actions[0], set(actions[unvisited])) == (1, {2})


def test_text_is_written_to_csv_as_text(tmp_path):
    space = spaces.Tuple([spaces.Text(9), spaces.Discrete(2)])
    agent = qlearn.TabularQ((space, spaces.Discrete(2)), learning_rate=1, steps=10)
    agent.update(("go left", 0), 1, 2.0, ("=A1", 1), True)
    agent.save(tmp_path / "run")
    write(qlearn.load(tmp_path / "run"), tmp_path / "q.csv")
    assert (tmp_path / "q.csv").read_text().splitlines() == [
        "observation.0,observation.1,best action,Q(0),Q(1)",
        "go left,0,1,0.0,2.0",
        "'=A1,1,1,0.0,0.0",
    ]
