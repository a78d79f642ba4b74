"""A few steps of a network's experience, and the targets that the learner makes of them."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng, runtime
from qlearn.deep.collector import Collector
from qlearn.deep.config import StaticConfig
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.learning import batches, exploration, rounds
from qlearn.deep.learning.batches import Batch, Evidence
from qlearn.deep.learning.replay import Block
from qlearn.deep.network.layers import Array
from qlearn.deep.network.network import Params
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.transition import Transition


def steps(
    learner: NetworkLearner, stepper: Stepper, count: int, seed: int
) -> Iterator[dict[str, object]]:
    """Steps from the start of an episode, collected as in training and put in a replay of their
    own. Values are minus infinity where illegal."""
    training, hyperparameters = learner.state.training, learner.hyperparameters
    online, head, total = training.params, learner.config.spec.head, count + learner.config.n_step
    config = replace(
        learner.config, envs=1, sequence_length=1, prioritized=False, epochs=0, novelty=False
    )
    config = replace(config, capacity=2 * total + 8, longest_round=2 * total, summed=1)
    collector = Collector(config, learner.policy.leaves, learner.seed)
    collector.count_from(learner.steps)
    observations: list[object] = []  # one for each row
    landings: list[object] = []
    ended = True
    for number in range(total):
        if ended:
            observation = copy.deepcopy(stepper.reset(None if number else seed))
            collector.start(0, observation, stepper.mask)
        observations.append(observation)
        (action,) = collector.act(hyperparameters, learner.policy)
        observation, reward, terminated, truncated = stepper.step(action)
        observation, ended = copy.deepcopy(observation), terminated or truncated
        discount = 0 if terminated else stepper.sign
        step = Transition(action, reward, discount, truncated, observation, stepper.mask, {})
        collector.update([step])
        landings.append(observation)
        if truncated and not terminated:
            observations.append(observation)
            landings.append(None)

    def learn(
        online: Params, target: Params, block: Block, places: Array
    ) -> tuple[Batch, Evidence, Array, Array]:
        done = exploration.progress(hyperparameters, rng.counter_at(0, learner.steps))
        blank = jax.tree.map(jnp.asarray, rounds.begin(config, online, rng.counter_at(0)))
        replay = rounds.insert(config, blank, block).replay
        batch, evidence = batches.gather(
            config, hyperparameters, online, target, replay, places, done
        )
        return batch, evidence, batches.predict(config.spec, online, batch), replay.rows.reward

    block = collector.block()
    rows, places = block.rows, np.flatnonzero(block.rows.is_step)[:count].astype(np.int32)
    target = online._replace(weights=training.target_weights)
    batch, evidence, outputs, rewards = jax.device_get(
        runtime.jit(learn)(online, target, block, places)
    )
    decay = float(hyperparameters.trace_decay)
    evidence = jax.tree.map(lambda array: array[-1 if decay else 0, 0], evidence)
    for i, row in enumerate(places.tolist()):
        end = row + int(evidence.returns.length[i])
        terminated, legal = not rows.discount[end - 1], evidence.next_legal[i]
        selector = np.where(legal, evidence.next_selector[i], -np.inf)
        target_values = np.where(legal, head.values(evidence.next_outputs[i]), -np.inf)
        best, next_outputs = head.greedy(selector), evidence.next_outputs[i]
        predicted = float(head.chosen(outputs[0, i], rows.action[row]).mean())
        goal = float(batch.target[0, i].mean())
        yield {
            "state": observations[row],
            "values": np.where(rows.legal[row], head.values(outputs[0, i]), -np.inf),
            "epsilon": learner.epsilon_at(learner.steps + i),
            "explored": bool(rows.explored[row]),
            "action": rows.action[row].tolist(),
            "predicted": predicted,
            "rewards": rewards[row:end].tolist(),
            "next_state": landings[end - 1],
            "terminated": terminated,
            "truncated": not terminated and not rows.is_step[end],
            "next_values": None if terminated else selector,
            "next_action": None if terminated else best.tolist(),
            "rule": "own" if config.rules.target or 0 < decay < 1 else "q",
            "method": None if config.rules.target or decay in (0, 1) else "as a lambda return",
            "discount": float(np.sign(evidence.returns.discount[i])),
            "next_value": None if terminated else float(head.chosen(next_outputs, best).mean()),
            "choice": "drawn by your own rule" if config.rules.exploration else None,
            "also": [],
            "target": goal,
            "td_error": goal - predicted,
        } | ({"target_values": None if terminated else target_values} if config.double else {})


def notes(config: StaticConfig, trace_decay: float) -> list[str]:
    spec = config.spec
    early = "at an episode's end" + " or before an exploring action" * config.cut_returns
    said = {
        "No weight changes here. In training, each step goes into replay, and batches drawn from "
        "there are moved toward targets made like these. Values are the online network's, with its "
        "latest weights; the policy kept for acting may be an earlier one.": True,
        "The online network picks the best next action, and the target network values it.": (
            config.double
        ),
        "The next state's values are the target network's.": not (config.double or config.epochs),
        "PQN has no target network, and replays only its latest steps.": config.epochs > 0,
        f"A target sums {config.n_step} rewards, or stops early {early}.": config.n_step > 1
        and trace_decay > 0,
        "It is then averaged with the shorter sums' targets, as a lambda return.": 0
        < trace_decay
        < 1,
        "In training, a bonus for novelty may be added to these rewards.": config.novelty,
        "Targets come from your own rule.": config.rules.target is not None,
        "An action's value is the mean of its choices' values.": spec.head.factored,
        f"The network sees the last {spec.frames} observations.": spec.frames > 1,
        "Each network's memory starts from one that was stored when acting.": spec.memory_size > 0,
        "Rewards are clipped to between -1 and 1.": config.clips_rewards,
    }
    return [sentence for sentence, applies in said.items() if applies]
