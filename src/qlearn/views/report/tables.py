"""What a report shows of a table: the data behind its map, and the Q-table itself."""

import base64
import zlib
from typing import Any

import numpy as np

from qlearn.agent.agent import Agent
from qlearn.views.grids import grid as grids
from qlearn.views.grids.grid import Grid
from qlearn.views.play import episode
from qlearn.views.report import diagnosis

MOST_TILES = 160_000  # whose values surely fit in a page
_MOST_BYTES = 3_000_000
_MOST_ROWS = 500


def map_data(agent: Agent, grid: Grid, q: np.ndarray) -> dict[str, Any]:
    """For templates/map.js."""
    tables = {step: table for step, table in agent.snapshots.items() if step < agent.steps}
    tables[agent.steps] = q.astype(np.float32)
    steps = list(tables)
    # Once nothing changes any more, the slider has nothing to show.
    while len(steps) > 1 and np.array_equal(tables[steps[-2]], tables[agent.steps]):
        del steps[-2]
    frames = {agent.steps: _frame(grid, agent.steps, tables[agent.steps], grid.policy(q))}
    room = _MOST_BYTES - _size(frames[agent.steps])
    for step in _spread(steps[:-1]):
        frame = _frame(grid, step, tables[step], grid.policy(tables[step]))
        room -= _size(frame)
        if room < 0:
            break
        frames[step] = frame
    return {
        "columns": grid.letters.shape[1],
        "letters": "".join(grid.letters.ravel().tolist()),
        "live": _packed(grid.live.tobytes()),
        "key": grid.key,
        "dark": [letter for letter, (_, colour) in grid.key.items() if colour == grids.GOLD],
        "marks": grid.marks,
        "actions": agent.task.action_names,
        "fences": grid.fences,
        "layers": [
            # In the one map of a maze or a lake, a tile's number is its state.
            {
                "choice": layer.choice,
                "states": layer.states.ravel().tolist() if layer.choice else None,
            }
            for layer in grid.layers
        ],
        "frames": [frames[step] for step in sorted(frames)],
        "span": grid.span(q),
        "ramp": grids.RAMP,
        "colours": {"unlearned": grids.UNLEARNED, "route": grids.ROUTE, "ink": grids.INK},
    }


def q_table(agent: Any, grid: Grid | None, q: np.ndarray) -> dict[str, Any]:
    """The rows that matter most: of a large grid those on the route, else the most visited."""
    counts = diagnosis.visits(agent)
    if grid:
        rows, which = np.flatnonzero(grid.live), "from the route"
        total = len(rows)
        if total > _MOST_ROWS:
            route = np.array(grid.route(grid.policy(q), grid.layers[0]))
            rows = route[grid.live[route]][:_MOST_ROWS]
        places = [grid.place(row) for row in rows.tolist()]
        heading = ", ".join(places[0]).capitalize()
        names = [", ".join(place.values()) for place in places]
    else:
        seen = ~grids.is_unlearned(q) if counts is None else counts.any(axis=1)
        rows, which = np.flatnonzero(seen), "the first" if counts is None else "the most visited"
        total = len(rows)
        if counts is not None:
            rows = rows[np.argsort(-counts[rows].sum(axis=1), kind="stable")]
        rows = np.sort(rows[:_MOST_ROWS])
        digits = agent.table.digits[rows] if agent.algo == "q" else rows[:, None]
        names = [episode.describe(each.squeeze()) for each in digits]
        heading = "State, as bins" if getattr(agent.settings, "bins", None) else "State"
    best = q[rows].argmax(axis=1)
    actions = episode.leading(np.bincount(best, minlength=q.shape[1]))
    visits = [None] * len(rows) if counts is None else counts[rows].sum(axis=1)
    return {
        "actions": {action: agent.task.action_names[action] for action in actions},
        "rows": list(zip(names, q[rows], best, visits, strict=True)),
        "heading": heading,
        "total": total,
        "which": which,
        "has_visits": counts is not None,
        "is_whole": len(rows) == total and len(actions) == q.shape[1],
    }


def _frame(grid: Grid, step: int, q: np.ndarray, policy: np.ndarray) -> dict[str, Any]:
    bits = np.ascontiguousarray(q, "<f4").view("<u4").ravel()
    if q.size > 20_000:  # the lowest byte won't pack, and the others keep nearly five digits
        bits = (bits + 0x80) >> 8 << 8
    planes = bits.view(np.uint8).reshape(-1, 4).T  # like bytes side by side pack well
    return {
        "step": step,
        "packed": _packed(planes.tobytes() + policy.astype(np.uint8).tobytes()),
        "routes": [grid.route(policy, layer) for layer in grid.layers],
    }


def _size(frame: dict[str, Any]) -> int:
    return len(frame["packed"]) + 8 * sum(map(len, frame["routes"]))


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 3)).decode()


def _spread(items: list[int]) -> list[int]:
    """In an order such that, wherever it is cut short, what comes before is evenly spread."""
    return [items[i] for i in sorted(range(len(items)), key=lambda i: f"{i:08b}"[::-1])]
