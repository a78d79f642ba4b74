"""How an agent displays itself. It plays no episode, so it is quick and changes nothing."""

from qlearn.agent.agent import Agent
from qlearn.learners import NAMES
from qlearn.pages import page
from qlearn.views.grids.grid import grid_of
from qlearn.views.learning.curves import curves
from qlearn.views.learning.scores import Verdict


def as_html(agent: Agent) -> str:
    picture = None
    if agent.algo == "q" and agent.steps and grid_of(agent.task):
        from qlearn.views import plots

        picture = plots.as_address(plots.values(agent))
    return page.render(
        __package__,
        "notebook.html",
        title=f"{NAMES[agent.algo]} on {agent.task.name}",
        agent=agent,
        charts=curves(agent, Verdict())[:1],
        picture=picture,
    )
