"""Plays recorded observations through ONNX models, where neither qlearn nor JAX can be imported.

For each NAME.onnx in a folder it reads NAME.in.npz, whose arrays are (step, batch, ...), and
writes NAME.out.npz.
"""

import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["qlearn", "jax", "jaxlib", "equinox", "numba", "onnx"]))

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402


def play(session, given):
    names = [output.name for output in session.get_outputs()]
    steps, batch = next(iter(given.values())).shape[:2]
    shapes = {each.name: each.shape for each in session.get_inputs()}
    carried = {}
    if "memory" in shapes:
        carried["memory"] = np.zeros((batch, shapes["memory"][1]), np.float32)
    answers = []
    for step in range(steps):
        feed = {name: array[step] for name, array in given.items()} | carried
        answers.append(dict(zip(names, session.run(None, feed), strict=True)))
        carried = {"memory": answers[-1]["next_memory"]} if carried else {}
    return {name: np.stack([answer[name] for answer in answers]) for name in names}


options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.log_severity_level = 3  # it warns of every input that has a default
for path in Path(sys.argv[1]).glob("*.onnx"):
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    masked = dict(np.load(path.with_suffix(".in.npz")))
    unmasked = {name: array for name, array in masked.items() if name != "mask"}
    alone = {name: array[:, :1] for name, array in masked.items()}
    ways = {"masked": masked, "unmasked": unmasked, "alone": alone}
    found = {f"{w} {k}": v for w, given in ways.items() for k, v in play(session, given).items()}
    np.savez(path.with_suffix(".out.npz"), **found)
