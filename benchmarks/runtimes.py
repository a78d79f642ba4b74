"""Runs exported policies outside Python: `python benchmarks/runtimes.py`.

It installs onnxruntime-web with npm, feeds each model only its observation, and compares the
answers with the agent's own. It also says what OpenCV makes of each. Only the first decides the
exit code.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import qlearn
import qlearn.export

POLICIES = {
    "table": ("maze", "q"),
    "binned table": ("MountainCar-v0", "q"),
    "DQN": ("CartPole-v1", "dqn"),
    "DQN on a Discrete": ("FrozenLake-v1", "dqn"),
    "DQN, continuous": ("Pendulum-v1", "dqn"),
}
OBSERVATIONS = 16
Answers = dict[str, np.ndarray]


def export(task: str, algo: str, model: Path) -> tuple[np.ndarray, Answers]:
    agent = qlearn.train(task, algo, steps=5000, quiet=True)
    qlearn.export.write(agent, model)
    space = agent.task.observation_space
    space.seed(0)
    observations = np.array([space.sample() for _ in range(OBSERVATIONS)])
    return observations, {
        "q_values": agent.q_values(observations),
        "action": agent.act(observations),
    }


def in_browser_runtime(model: Path, observations: np.ndarray) -> Answers:
    feed = {
        "type": observations.dtype.name,
        "shape": observations.shape,
        "data": observations.ravel().tolist(),
    }
    command = ["node", "runtimes.mjs", model.name, json.dumps(feed)]
    done = subprocess.run(command, cwd=model.parent, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return {name: np.array(data, float) for name, data in json.loads(done.stdout).items()}


def in_opencv(model: Path, observations: np.ndarray) -> Answers:
    network, names = cv2.dnn.readNetFromONNX(str(model)), ["q_values", "action"]
    network.setInput(observations, "obs")
    return dict(zip(names, network.forward(names), strict=True))


def verdict(runtime, model: Path, observations: np.ndarray, expected: Answers) -> str:
    try:
        found = runtime(model, observations)
    except (RuntimeError, cv2.error) as error:
        return f"fails: {' '.join(str(error).split())[-300:]}"
    for name, own in expected.items():
        theirs = found[name].ravel()
        if theirs.size != own.size or not np.allclose(theirs, own.ravel(), rtol=1e-4, atol=1e-4):
            return f"differs in {name}"
    return "agrees"


def main() -> int:
    npm = shutil.which("npm") or sys.exit("This check needs Node.js and npm.")
    failed = False
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "policy.onnx"
        shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
        subprocess.run(
            [npm, "install", "--silent", "--prefix", name, "onnxruntime-web"], check=True
        )
        package = json.loads((folder / "node_modules/onnxruntime-web/package.json").read_text())
        for label, (task, algo) in POLICIES.items():
            case = model, *export(task, algo, model)
            web = verdict(in_browser_runtime, *case)
            print(f"{label}\n  onnxruntime-web {package['version']} {web}")
            print(f"  OpenCV {cv2.__version__} {verdict(in_opencv, *case)}", flush=True)
            failed |= web != "agrees"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
