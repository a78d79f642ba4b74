"""Networks in games, and with rules of one's own:

    python benchmarks/networks.py [TASK ...] [--seeds 5]

Each run prints one line. The games need PettingZoo.
"""

import functools
import runpy
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness.seeded import run_tasks
from harness.timing import steps_per_second
from tables import tic_tac_toe

import qlearn

EXAMPLES = Path(__file__).parents[1] / "examples"


def connect_four(seed: int) -> str:
    from pettingzoo.classic import connect_four_v3

    random = np.random.default_rng(seed)

    def wins(board: np.ndarray, column: int, side: int) -> bool:
        """Whether that side's piece would make four. Row 0 is the top."""
        stones, row = board[..., side], np.flatnonzero(~board[:, column].any(axis=1))[-1]

        def run(down: int, across: int) -> int:
            for length in range(3):
                r, c = row + (length + 1) * down, column + (length + 1) * across
                if not (0 <= r < 6 and 0 <= c < 7 and stones[r, c]):
                    return length
            return 3

        return any(run(d, a) + run(-d, -a) >= 3 for d, a in ((0, 1), (1, 0), (1, 1), (1, -1)))

    def look_ahead(observation: dict[str, np.ndarray], mask: object = None) -> int:
        """Wins if it can, and otherwise leaves the opponent no winning reply if it can."""
        board, moves = observation["observation"], np.flatnonzero(observation["action_mask"])

        def is_safe(column: int) -> bool:
            after = board.copy()
            after[np.flatnonzero(~board[:, column].any(axis=1))[-1], column, 0] = 1
            return not any(wins(after, reply, 1) for reply in range(7) if not after[0, reply].any())

        best = [m for m in moves if wins(board, m, 0)] or [m for m in moves if is_safe(m)]
        return int(random.choice(best or moves))

    agent = qlearn.train(connect_four_v3.env, "dqn", seed=seed, seconds=600)
    won = [(agent.evaluate(400, opponent=each).returns > 0).mean() for each in (None, look_ahead)]
    return f"wins {won[0]:.1%} against random play and {won[1]:.1%} against a two-move look-ahead"


def own_rules(seed: int) -> str:
    def rate(**rules: object) -> float:
        agent = qlearn.DQN("CartPole-v1", seed=seed, steps=10**7, n_step=1, **rules)
        training = agent.prepare()
        training.position.evaluate_at = 10**9
        return steps_per_second(training.source.advance, 128, 512)

    shares = []
    for name, keyword in (("munchausen", "target"), ("boltzmann", "exploration")):
        rule = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
        shares.append(f"{name} {rate(**{keyword: rule}) / rate():.0%}")
    return f"{' and '.join(shares)} of the built-in speed"


TASKS: dict[str, Callable[[int], str]] = {
    "own-rules": own_rules,
    "tic-tac-toe": functools.partial(tic_tac_toe, algo="dqn"),
    "connect-four": connect_four,
}

if __name__ == "__main__":
    run_tasks(__doc__, TASKS)
