"""A network's report, where the policy that acts is not the latest one."""

import pytest

import qlearn
from qlearn.views.learning import curves
from qlearn.views.report.diagnosis import diagnose


@pytest.mark.parametrize(("last", "collapsed"), [(-1008, True), (-200, False)])
def test_the_kept_step_is_marked_and_a_collapse_is_named(last, collapsed):
    agent = qlearn.TabularQ("maze")
    rows = [(100, -1200, 100), (200, -152, 200), (300, last, 200)]
    agent.metrics[:] = [
        dict(zip(("steps", "score", "kept_step"), row, strict=True)) for row in rows
    ]
    agent.position.steps = 300
    assert curves.charts(agent, None)[0].marks == {"Kept: step 200": (200, -152)}
    assert ("Learning collapsed." in dict(diagnose(agent, None))) == collapsed
    agent.metrics.pop()
    assert not curves.charts(agent, None)[0].marks
