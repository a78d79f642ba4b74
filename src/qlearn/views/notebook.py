"""How an agent displays itself. It plays no episode, so it is quick and changes nothing."""

from qlearn.agent.agent import AnyAgent
from qlearn.pages import page
from qlearn.views.grids.map import Map
from qlearn.views.learning import curves


def as_html(agent: AnyAgent) -> str:
    picture = None
    if agent.tabular and agent.steps and Map.of(agent.task):
        from qlearn.views import plots

        picture = plots.as_address(plots.values(agent))
    return page.render(
        __package__,
        "notebook.html",
        title=f"{agent.title} on {agent.task.name}",
        agent=agent,
        charts=curves.charts(agent, None)[:1],
        picture=picture,
    )
