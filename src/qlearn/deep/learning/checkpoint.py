"""The learner's state as named arrays, and back."""

from collections.abc import Iterator

import jax
import numpy as np

from qlearn.agent.arrays import Arrays, fitted, within
from qlearn.deep import runtime
from qlearn.deep.learning.replay import Replay
from qlearn.deep.learning.rounds import State, without_replay
from qlearn.deep.network import saving
from qlearn.deep.network.layers import Array

ROWS = "replay"
PIECE_BYTES = 2**24  # replay is stored in pieces, so that reading it never holds it twice


def to_arrays(state: State, with_replay: bool = True) -> dict[str, np.ndarray]:
    """Only replay's filled rows are kept. On the CPU nothing is copied, so the result must be
    dropped before learning goes on."""
    if not with_replay:
        return saving.named(without_replay(state))
    arrays = saving.named(_without_rows(state))
    for path, ring in jax.tree.leaves_with_path(_rows(state.replay)):
        for piece in pieces(ring.nbytes // len(ring), int(state.replay.filled)):
            arrays[f"{_name(path)}/{piece.start}"] = _piece(ring, piece)
    return arrays


def from_arrays(blank: State, arrays: Arrays, with_replay: bool = True) -> State:
    """This uses up `blank`, whose replay is filled in place."""
    if not with_replay:
        state = jax.device_put(saving.restored(without_replay(blank), arrays))
        return state._replace(replay=blank.replay)
    state = jax.device_put(saving.restored(_without_rows(blank), arrays))
    capacity, filled = len(blank.replay.following), int(state.replay.filled)
    if not 0 <= int(state.replay.cursor) <= filled <= capacity:
        raise ValueError("its replay is not of the run's size")

    def fill(path: jax.tree_util.KeyPath, ring: Array) -> Array:
        name = _name(path)
        saved, small = within(arrays, name), ring.nbytes <= PIECE_BYTES
        host = np.zeros(ring.shape, ring.dtype) if small else None  # quicker than compiling
        for piece in pieces(ring.nbytes // capacity, filled):
            like = jax.ShapeDtypeStruct((piece.stop - piece.start, *ring.shape[1:]), ring.dtype)
            rows = fitted(saved[str(piece.start)], like, name)
            if host is None:
                ring = _put(ring, rows, np.array(piece.start, np.int32))
                jax.block_until_ready(ring)
            else:
                host[piece] = rows
        return ring if host is None else jax.device_put(host)

    replay = state.replay._replace(**jax.tree.map_with_path(fill, _rows(blank.replay)))
    return state._replace(replay=replay)


def size(state: State) -> int:
    rest, rows = (
        sum(leaf.nbytes for leaf in jax.tree.leaves(tree))
        for tree in (_without_rows(state), _rows(state.replay))
    )
    return rest + rows * int(state.replay.filled) // len(state.replay.following)


def pieces(row_bytes: int, rows: int) -> Iterator[slice]:
    step = max(1, PIECE_BYTES // max(row_bytes, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _name(path: jax.tree_util.KeyPath) -> str:
    return f"{ROWS}/{jax.tree_util.keystr(path, simple=True, separator='/')}"


def _piece(ring: Array, piece: slice) -> np.ndarray:
    """A view on the CPU. From another device a piece comes alone, and always of one size, so that
    one program serves."""
    if _is_on_host(ring):
        return np.asarray(ring)[piece]
    length = next(pieces(ring.nbytes // len(ring), len(ring))).stop
    start = min(piece.start, len(ring) - length)
    rows = np.asarray(jax.lax.dynamic_slice_in_dim(ring, start, length))
    return rows[piece.start - start : piece.stop - start]


def _is_on_host(ring: Array) -> bool:
    return not isinstance(ring, jax.Array) or {each.platform for each in ring.devices()} == {"cpu"}


def _rows(replay: Replay) -> dict[str, object]:
    return {"rows": replay.rows, "following": replay.following, "preceding": replay.preceding}


def _without_rows(state: State) -> State:
    return state._replace(replay=state.replay._replace(**dict.fromkeys(_rows(state.replay))))  # type: ignore[arg-type]


def _write(ring: Array, rows: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(ring, rows, start, axis=0)


_put = runtime.jit(_write, donate=(0,))
