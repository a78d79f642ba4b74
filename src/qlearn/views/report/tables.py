"""What a report shows of a table: the data behind its map, and the Q-table itself."""

import base64
import zlib
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.summary import Exact
from qlearn.views.grids.map import GOLD, INK, RAMP, ROUTE, UNLEARNED, Map, is_unlearned
from qlearn.views.play import episode

if TYPE_CHECKING:
    from qlearn.algorithms.tables import TabularQ

MOST_TILES = 160_000  # whose values surely fit in a page
_MOST_BYTES = 3_000_000
_MOST_ROWS = 500
_LONGEST_STATE = 64  # numbers


class Frame(NamedTuple):
    """The map at one step of training."""

    step: int
    packed: str
    routes: list[list[int]]
    range: tuple[float, float]  # the values that the ends of the colour ramp stand for

    @property
    def size(self) -> int:
        return len(self.packed) + 8 * sum(map(len, self.routes))


class QTable(NamedTuple):
    """The rows that matter most."""

    heading: str
    states: list[str]
    values: np.ndarray
    visits: np.ndarray | None
    total: int  # how many rows there are to show
    which: str  # of them these are

    @property
    def actions(self) -> list[int]:
        best = np.bincount(self.values.argmax(axis=1), minlength=self.values.shape[1])
        return episode.leading(best, episode.MOST_ON_A_PAGE)

    @property
    def is_whole(self) -> bool:
        return self.values.shape == (self.total, len(self.actions))


def table_of(agent: AnyAgent) -> "TabularQ | None":
    """The agent, if it has a row for each state. With tile coding, it has none."""
    table = cast("TabularQ", agent)
    return table if agent.tabular and (table.settings.tilings or 1) == 1 else None


def of_model(agent: AnyAgent, exact: Exact, world: Map | None) -> QTable:
    """Of a large grid, the states on the route."""
    table = table_of(agent)
    counts = table.visits if table else None
    if world is None:
        rows = np.flatnonzero(~is_unlearned(exact.q))
        shown = rows[:_MOST_ROWS]
        return QTable("State", list(map(str, shown)), exact.q[shown], None, len(rows), "the first")
    shown = rows = np.flatnonzero(world.live)
    if len(rows) > _MOST_ROWS:
        layer = world.grid.layers[0]
        route = layer.states.ravel()[world.route(exact.policy, layer)]
        shown = route[world.live[route]][:_MOST_ROWS]
    places = [world.place(row) for row in shown.tolist()]
    return QTable(
        heading=", ".join(places[0] if places else ["state"]).capitalize(),
        states=[", ".join(place.values()) for place in places],
        values=exact.q[shown],
        visits=None if counts is None else counts[shown].sum(axis=1),
        total=len(rows),
        which="from the route",
    )


def of_table(table: "TabularQ") -> QTable:
    counts, q = table.visits, table.q_table
    rows = np.flatnonzero(~is_unlearned(q) if counts is None else counts.any(axis=1))
    if counts is not None:
        rows = rows[np.argsort(-counts[rows].sum(axis=1), kind="stable")]
    shown = np.sort(rows[:_MOST_ROWS])
    return QTable(
        heading="State, as bins" if table.settings.bins else "State",
        states=list(map(_state_name, shown, table.table.indices[shown])),
        values=q[shown],
        visits=None if counts is None else counts[shown].sum(axis=1),
        total=len(rows),
        which="the first" if counts is None else "the most visited",
    )


def _state_name(row: int, indices: np.ndarray) -> str:
    if indices.size > _LONGEST_STATE:
        return f"row {row:,}"
    numbers = ", ".join(map(str, indices.tolist()))
    return f"[{numbers}]" if indices.size > 1 else numbers


def map_data(
    agent: AnyAgent, world: Map, exact: Exact, named: int | None = None
) -> dict[str, object]:
    """For templates/map.js. The slider stops at the step that is `named` in the page's text."""
    tables = {step: table for step, table in agent.snapshots.items() if step < agent.steps}
    tables[agent.steps] = exact.q.astype(np.float32)
    steps = list(tables)
    # Once nothing changes any more, the slider has nothing to show.
    while len(steps) > 1 and np.array_equal(tables[steps[-2]], tables[agent.steps]):
        del steps[-2]
    frames = [_frame(world, agent.steps, tables[agent.steps], exact.policy)]
    room = _MOST_BYTES - frames[0].size
    first = [named] if named in tables and named != agent.steps else []
    for step in dict.fromkeys([*first, *_evenly(steps[:-1])]):
        frame = _frame(world, step, tables[step], world.policy(tables[step]))
        room -= frame.size
        if room < 0:
            break
        frames.append(frame)
    grid, in_order = world.grid, np.arange(world.grid.tiles.size)
    return {
        "columns": grid.shape[1],
        "tiles": ",".join(x if x in grid.key else "" for x in grid.tiles.ravel().tolist()),
        "live": _packed(world.live.tobytes()),
        "key": {tile: (grid.key[tile], colour) for tile, colour in world.colours.items()},
        "dark": [tile for tile, colour in world.colours.items() if colour == GOLD],
        "marks": world.marks,
        "actions": agent.task.action_names,
        "fences": grid.fences,
        "layers": [
            # Where a tile's number is its state, the states are left out.
            {"choice": dict(choice)}
            | ({} if (states.ravel() == in_order).all() else {"states": states.ravel().tolist()})
            for states, _, choice in grid.layers
        ],
        "frames": [frame._asdict() for frame in sorted(frames)],
        "ramp": RAMP,
        "colours": {"unlearned": UNLEARNED, "route": ROUTE, "ink": INK},
    }


def _frame(world: Map, step: int, q: np.ndarray, policy: np.ndarray) -> Frame:
    bits = np.ascontiguousarray(q, "<f4").view("<u4").ravel()
    if q.size > 20_000:  # the lowest byte won't pack, and the others keep nearly five figures
        bits = (bits + 0x80) >> 8 << 8
    planes = bits.view(np.uint8).reshape(-1, 4).T  # like bytes side by side pack well
    packed = _packed(planes.tobytes() + policy.astype(np.uint8).tobytes())
    routes = [world.route(policy, layer) for layer in world.grid.layers]
    return Frame(step, packed, routes, world.value_range(q))


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 3)).decode()


def _evenly(items: list[int]) -> list[int]:
    """In an order such that, wherever it stops, what comes before is evenly spaced."""
    return [items[i] for i in sorted(range(len(items)), key=lambda i: f"{i:08b}"[::-1])]
