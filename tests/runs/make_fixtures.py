"""Write a half-finished run of each kind, and its answers, for later versions to open.

    python tests/runs/make_fixtures.py

Run it with the released version. They go in fixtures/format-N, where none is ever replaced.
"""

import json
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs.kinds import KINDS, LATER_KINDS, STEPS, mask, observations

from qlearn.agent.runs.run import FORMAT


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return list(map(plain, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def main():
    folder = Path(__file__).with_name("fixtures") / f"format-{FORMAT}"
    for name, kind in (KINDS | LATER_KINDS).items():
        if (folder / name).exists():
            continue
        agent = kind.new().learn(STEPS // 2)
        agent.save(folder / name)
        (folder / name / ".lock").unlink(missing_ok=True)
        shown = [{"size": size} for size in range(3)] if kind.is_log else observations(agent)
        if name == "q-sparse":  # a state drawn at random would have no row
            shown = agent.table.indices[:6]
        if name == "q-game":
            shown = [agent.task.env.reset(seed=0)[0]]
        episode = [
            {
                "observation": plain(observation),
                "q_values": [
                    str(value) for value in agent.q_values(observation)
                ],  # -inf is no JSON
                "action": plain(agent.act(observation, mask(agent, observation))),
            }
            for observation in shown
        ]
        answers = {"steps": agent.steps, "planned": STEPS, "episode": episode}
        (folder / f"{name}.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
