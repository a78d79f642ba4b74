"""Which parts of an observation are lists of rows, and whether an action picks one of the rows."""

from collections.abc import Collection

from gymnasium import spaces

from qlearn.deep.network.lists import Rows
from qlearn.deep.settings import NetworkSettings
from qlearn.errors import QlearnError
from qlearn.recipe.rows import Draft
from qlearn.tasks.description import Lists
from qlearn.tasks.observations import MOST_ROWS
from qlearn.tasks.task import Task

SEQUENCE_EXTRAS = 8  # any earlier action that has no row shares the value of the first of these
FIRST_ROWS, FEWEST_ROWS = 256, 32  # of room for a set, before and after its lengths are seen


def find(task: Task, settings: NetworkSettings, rules: Collection[str]) -> Lists:
    """By the spaces. A Sequence counts as candidates until the first steps show otherwise."""
    leaves, read_as = task.leaves, settings.read_as
    count = task.actions.count if isinstance(task.actions.space, spaces.Discrete) else 0
    arrays = [i for i, x in enumerate(leaves) if isinstance(x.space, spaces.Box) and x.shape[1:]]
    keyed = [i for i, leaf in enumerate(leaves) if leaf.is_keyed]
    found = [i for i, leaf in enumerate(leaves) if leaf.sequence]
    if read_as in ("candidates", "set") or not (read_as or "encoder" in rules):
        found = sorted({*found, *keyed})
    if read_as in ("candidates", "set") and not (found := found or arrays):
        raise QlearnError(f"read_as={read_as!r} needs a Box with a row for each item. Drop it.")
    if found and "encoder" in rules:
        raise QlearnError("A list has an encoder of its own. Drop encoder.")
    fitting = [i for i in found if count and (leaves[i].sequence or leaves[i].shape[0] <= count)]
    if read_as == "candidates" and not fitting:
        raise QlearnError(
            "Candidates need Discrete actions, and at least one for each row. If the rows are not "
            "the actions, use read_as='set'."
        )
    masks = [i for i, leaf in enumerate(leaves) if leaf.is_mask and leaf.shape == (count,)]
    if fitting and read_as in (None, "candidates"):
        index = max(fitting, key=lambda i: (i in keyed, leaves[i].shape[0]))
        return Lists(tuple(sorted(found + masks)), index)
    if found or read_as or "encoder" in rules or settings.textbook or task.game:
        return Lists(tuple(found))
    # There may be one more action, such as waiting.
    for i in arrays:
        rows, *columns = leaves[i].shape
        if len(columns) == 1 and 1 < rows <= MOST_ROWS and 0 <= count - rows <= 1:
            return Lists(tuple(sorted([i, *masks])), i, is_guess=True)
    return Lists()


def add(draft: Draft[NetworkSettings]) -> None:
    task, index = draft.task, draft.task.lists.candidates
    sequences = [i for i, leaf in enumerate(task.leaves) if leaf.sequence]
    if index in sequences and task.leaves[index].is_keyed:
        draft.choose("Its key says so.", read_as="candidates")
    if sequences and (facts := draft.ask()):
        seen = facts.observations, facts.next_observations
        longest = {i: max(each[i].shape[1] for each in seen) for i in sequences}
        if index in longest and longest[index] > task.actions.count:
            draft.choose("The list had more rows than there are actions.", read_as="set")
        elif index in longest:
            draft.choose("The list never had more rows than actions.", read_as="candidates")
        room = min(max(FEWEST_ROWS, 2 ** (2 * max(longest.values())).bit_length()), MOST_ROWS)
        if sequences != [index] or draft.settings.read_as == "set":
            draft.choose("This is over twice the longest in the first steps.", longest_list=room)
    draft.default("Few sets have more rows.", longest_list=FIRST_ROWS)


def parts(task: Task, settings: NetworkSettings) -> dict[int, Rows]:
    """By leaf."""
    leaves, lists, count = task.leaves, task.lists, task.actions.count
    mask = next((i for i in lists.varying if leaves[i].is_mask), None)
    found = {}
    for i, leaf in enumerate(leaves):
        if i == mask or i not in lists.varying:
            continue
        rows, columns = leaf.shape[0], leaf.size // leaf.shape[0] - bool(leaf.sequence)
        scored, extras = i == lists.candidates, count - rows
        if leaf.sequence:  # until its kind is known, a set has room for whatever comes
            scored, extras = scored and settings.read_as == "candidates", SEQUENCE_EXTRAS
            rows = count if scored else settings.longest_list
            if i == lists.candidates and not settings.read_as:
                rows = max(rows, count)
        found[i] = Rows(
            leaf=i,
            rows=rows,
            columns=columns,
            is_sequence=bool(leaf.sequence),
            mask=mask if scored else None,
            extras=extras if scored else None,
            guessed_rows=rows if lists.is_guess else 0,
        )
    return found
