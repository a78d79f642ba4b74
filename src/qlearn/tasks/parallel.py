"""An environment that lives in a process of its own."""

import multiprocessing
import signal
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks.actions import mask_method


class RemoteEnv(gym.Env):
    """Each call waits for its answer, so threads step several of these at once."""

    def __init__(self, make: Callable[[], gym.Env]) -> None:
        # Forking after JAX has started can hang.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(
            target=_serve, args=(theirs, cloudpickle.dumps(make)), daemon=True
        )
        process.start()
        theirs.close()
        self._finish = weakref.finalize(self, self._pipe.close)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._ask("reset", seed)

    def step(self, action: Any) -> Any:
        return self._ask("step", action)

    def close(self) -> None:
        self._finish()

    def _ask(self, *request: Any) -> Any:
        try:
            self._pipe.send(request)
            failure, answer = self._pipe.recv()
        except (EOFError, OSError):
            raise QlearnError(
                "An environment's process ended. In a script, parallel='processes' needs the "
                'training under `if __name__ == "__main__":`.'
            ) from None
        if failure:
            raise RuntimeError(f"The environment failed in its process:\n{failure}")
        return answer


def _serve(pipe: Any, packed: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the learner decides when to stop
    env = cloudpickle.loads(packed)()
    masks = mask_method(env)
    while True:
        try:
            verb, argument = pipe.recv()
        except EOFError:
            env.close()
            return
        try:
            answer = env.step(argument) if verb == "step" else env.reset(seed=argument)
            # The learner reads only the mask from `info`, and the rest might not pickle.
            mask = answer[-1].get("action_mask", masks() if masks else None)
            pipe.send((None, (*answer[:-1], {} if mask is None else {"action_mask": mask})))
        except Exception:
            pipe.send((traceback.format_exc(), None))
