"""A network's checkpoint of format 1, whose replay was a ring for each environment."""

import functools
from collections.abc import Callable

import numpy as np

from qlearn.agent.arrays import Arrays, Lazy, within
from qlearn.agent.position import Position
from qlearn.agent.runs.saving import LEARNER
from qlearn.agent.seeds import Stream, derive
from qlearn.deep import rng
from qlearn.deep.learning import priorities
from qlearn.deep.learning.checkpoint import ROWS, pieces
from qlearn.deep.learning.replay import Replay, empty_rows
from qlearn.deep.learning.rounds import Metrics, State, Training
from qlearn.deep.network import saving
from qlearn.deep.network.spec import NetworkSpec
from qlearn.deep.settings import DQNSettings
from qlearn.migration import network

_STEP = np.dtype([(n, "f4") for n in ("action", "reward", "terminated", "explored", "previous")])


def checkpoint(old: Arrays, settings: DQNSettings, spec: NetworkSpec, position: Position) -> Arrays:
    """Open episodes, and a round of steps that replay had not yet taken in, are left behind."""
    envs, rows = settings.envs, within(old, "state/replay/rows")
    cursor, filled = old["state/replay/cursor"], old["state/replay/filled"]
    length = -(-settings.replay_size // envs)
    # The one ring has all the rows, oldest first.
    ages = np.arange(filled.max(), 0, -1)[:, None]
    held = ages <= filled
    order = ((cursor - ages) % length * envs + np.arange(envs))[held]
    places = np.cumsum(held, dtype=np.int32).reshape(held.shape) - 1
    following = np.concatenate([places[1:], places[-1:]])[held]
    preceding = np.arange(len(order), dtype=np.int32)
    linked = following != preceding
    preceding[following[linked]] = preceding[linked]

    step = _reader(rows, "step", order)(slice(None)).view(_STEP)[:, 0]
    first, terminated = step["previous"] < 0, step["terminated"] > 0
    whole = {
        "following": following,
        "preceding": preceding,
        "rows/action": step["action"].astype(np.int32),
        "rows/reward": step["reward"],
        "rows/discount": (~terminated).astype(np.float32),
        "rows/explored": step["explored"] > 0,
        "rows/first": first,
        "rows/is_step": terminated | ~first[following],
    }
    makers: dict[str, Callable[[], np.ndarray]] = {}
    like = {"rows": empty_rows(spec, 1), "following": following[:1], "preceding": following[:1]}
    for name, row in saving.named(like).items():
        old_name = name.removeprefix("rows/").replace("observation", "seen")
        read = whole[name].__getitem__ if name in whole else _reader(rows, old_name, order)
        for piece in pieces(row.nbytes, len(order)):
            makers[f"{ROWS}/{name}/{piece.start}"] = functools.partial(
                _cast, read, piece, row.dtype
            )

    capacity = length * envs
    count, newest = np.int32(len(order)), np.full(2 * envs, capacity, np.int32)
    state = State(
        training=_training(within(old, "state/training"), spec, position.steps, order),
        replay=Replay(None, None, None, count % capacity, count, newest),  # type: ignore[arg-type]
        counter=rng.counter_at(derive(settings.seed, Stream.LEARNING), position.steps),
        since_update=old["state/since_update"],
        since_copy=old["state/since_copy"],
        largest_reward=old["state/training/tally/largest_reward"],
        masked=np.array(False),
    )
    makers |= {name: array.view for name, array in saving.named(state).items()}
    return Lazy({f"{LEARNER}/{name}": make for name, make in makers.items()})


def _training(old: Arrays, spec: NetworkSpec, steps: int, order: np.ndarray) -> Training:
    params = network.params(within(old, "policy"), spec, steps)
    moments = {name: network.weights(old[f"optimiser/{name}"], spec) for name in ("mu", "nu")}
    tree = None
    if "tree/largest" in old:
        levels = [np.zeros_like(old[name]) for name in sorted(old) if name.startswith("tree/lev")]
        sums = old["tree/levels/0"].ravel()[order]
        for level in levels:
            level.flat[: len(sums)] = sums
            sums = level.sum(axis=1)
        tree = priorities.Tree(tuple(levels), old["tree/largest"])
    return Training(
        params=params,
        target_weights=network.weights(old["target"], spec),
        optimizer={"updates": old["optimiser/count"], **moments},
        priorities=tree,
        td_error=np.zeros((), np.float32),
        metrics=Metrics(old["tally/updates"], old["tally/errors"]),
    )


def _reader(rows: Arrays, name: str, order: np.ndarray) -> Callable[[slice], np.ndarray]:
    """Reads rows in their new order. Format 1 stored pieces too, and few are in memory at once."""

    def read(piece: slice) -> np.ndarray:
        head = rows[name]
        wanted, size = order[piece], max(len(head), 1)
        found = np.zeros((len(wanted), *head.shape[1:]), head.dtype)
        for start in np.unique(wanted // size) * size:
            inside = (start <= wanted) & (wanted < start + size)
            found[inside] = (rows[f"{name}+{start}"] if start else head)[wanted[inside] - start]
        return found

    return read


def _cast(read: Callable[[slice], np.ndarray], piece: slice, dtype: np.dtype) -> np.ndarray:
    return read(piece).astype(dtype, copy=False)
