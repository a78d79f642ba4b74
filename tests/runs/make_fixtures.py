"""Write a small half-finished run of each learner, and its answers, for later versions to open.

    python tests/runs/make_fixtures.py

They go in fixtures/format-N. Once a format is released, keep its folder as it is.
"""

import json
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from runs import common

from qlearn.agent.run import FORMAT


def main():
    folder = Path(__file__).with_name("fixtures") / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    for algo in common.SETTINGS:
        agent = common.new(algo, "maze" if algo == "q" else None).learn(common.STEPS // 2)
        agent.save(folder / algo)
        (folder / algo / ".lock").unlink(missing_ok=True)
        episode = [
            {
                "observation": seen.tolist(),
                "q_values": [str(value) for value in agent.q_values(seen)],  # -inf isn't JSON
                "action": agent.act(seen),
            }
            for seen in common.observations(agent)
        ]
        answers = {"steps": agent.steps, "planned": common.STEPS, "episode": episode}
        (folder / f"{algo}.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()
