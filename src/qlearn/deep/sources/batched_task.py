"""A compiled task over a batch of environments."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep.network import saving
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.spec import NetworkSpec
from qlearn.errors import QlearnError
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.task import Task

States = object  # a tree of arrays, of the task's own choosing


@dataclass(frozen=True)
class BatchedTask:
    key: Hashable  # equal keys share compiled code
    spec: NetworkSpec
    functional: CompiledTask = field(compare=False)
    task: Task = field(compare=False)

    @classmethod
    def of(cls, task: Task, spec: NetworkSpec) -> "BatchedTask":
        assert task.compiled is not None
        # What can't be shown to be the same is traced afresh.
        key = _fingerprint(task) or object(), task.actions.bins, task.actions.use_masks
        return cls(key, spec, task.compiled, task)

    @property
    def identity(self) -> str | None:
        is_ours = type(self.functional).__module__.startswith("qlearn.tasks.builtin.")
        known = is_ours and _fingerprint(self.task) and not self.spec.encoder
        return repr((self.key, self.spec)) if known else None

    def reset(self, noise: Array) -> States:
        # Stripping weak types lets the state go round a loop unchanged in type.
        states = jax.vmap(self.functional.reset)(noise)
        return jax.tree.map(_like, states, states)

    def step(self, states: States, actions: Array, noise: Array) -> tuple[States, Array, Array]:
        values = self.task.actions.batch(actions, xp=jnp)  # type: ignore[arg-type]
        after, rewards, terminated = jax.vmap(self.functional.step)(states, values, noise)
        after = jax.tree.map(_like, after, states)
        if rewards.size != len(actions) or terminated.size != len(actions):
            raise QlearnError("A compiled task's step must give one reward and one flag.")
        # Where no action is legal the episode ends.
        mask = self._mask(after, jax.vmap(self.functional.observe)(after))
        allows = self.spec.head.by_dimension(mask != 0, False).any(axis=-1).all(axis=-1)
        ends = terminated.astype(bool).ravel() | ~allows
        return after, rewards.astype(jnp.float32).ravel(), ends

    def observe(self, states: States) -> tuple[Observation, Array]:
        observations = jax.vmap(self.functional.observe)(states)
        arrays = [leaf.pick(observations) for leaf in self.task.leaves]
        for leaf, array in zip(self.task.leaves, arrays, strict=True):
            leaf.require_shape(array.shape[1:])
        mask = self._mask(states, observations)
        # A mask with other numbers allows nothing, which is then refused.
        is_boolean = ((mask == 0) | (mask == 1)).all(axis=1, keepdims=True)
        legal = mask if mask.dtype == bool else (mask == 1) & is_boolean
        return self.spec.inputs.encode(arrays, jnp), legal

    def _mask(self, states: States, observations: object) -> Array:
        mask = jax.vmap(self.functional.mask)(states)
        mask = self.task.mask_in(observations) if mask is None else mask
        size = (len(jax.tree.leaves(observations)[0]), self.spec.head.width)
        if mask is None or not self.task.actions.use_masks:
            return jnp.ones(size, bool)
        if (found := jnp.asarray(mask)).shape != size:
            raise QlearnError(f"A compiled task's mask must have one entry per action: {size[1]}.")
        return found

    def is_valid(self, observation: Observation) -> Array:
        inputs = self.spec.inputs
        indices = observation.vector[:, inputs.numbers :]
        valid = jnp.isfinite(observation.vector).all(axis=1)
        if inputs.counts:
            valid &= ((indices >= 0) & (indices < np.array(inputs.counts, "f4"))).all(axis=1)
        for image in observation.arrays:
            if jnp.issubdtype(image.dtype, jnp.floating):
                valid &= jnp.isfinite(image).reshape(len(image), -1).all(axis=1)
        return valid


def _like(new: Array, old: Array) -> Array:
    return new if saving.is_key(new) else new.astype(old.dtype)


def _fingerprint(task: Task) -> str | None:
    """An installed task counts by its name, but people do set a built-in one's constants."""
    kinds = [kind for kind in type(task.compiled).__mro__ if ".builtin." in kind.__module__]
    modules = [vars(sys.modules[kind.__module__]) for kind in kinds]
    constants = [{k: v for k, v in each.items() if k.isupper()} for each in modules]
    own = vars(task.compiled), [dict(vars(kind)) for kind in kinds], constants
    return task.fingerprint and fingerprint((task.fingerprint, own if kinds else None))
