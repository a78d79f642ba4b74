"""How long a run may be pulled toward a function or demonstrations."""

from qlearn.agent.recipe import Recipe
from qlearn.agent.settings import Settings
from qlearn.tasks.task import Task

USUAL_STEPS, CHEAP_STEPS = 200_000, 20_000


def rows(task: Task, settings: Settings) -> Recipe:
    if settings.imitation_steps:
        return Recipe()
    steps, reason = USUAL_STEPS, "By then, the run's own steps are the better guide."
    if task.model:
        steps, reason = CHEAP_STEPS, "A known model's steps cost less than asking a teacher."
    if settings.steps and 2 * settings.steps < steps:
        steps, reason = 2 * settings.steps, "A run this short may need some pull to its end."
    return Recipe.of("chosen", reason, imitation_steps=steps)
