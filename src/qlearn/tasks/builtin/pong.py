"""Pong on a unit square, written once for NumPy and JAX arrays.

The rival is at x = 0 and the agent at x = 1, and y grows upward. A state is the ball's x, y and
two velocities, the rival's y and the agent's y.
"""

import numpy as np
from gymnasium import spaces

from qlearn.tasks.compiled import Array, CompiledEnv, CompiledTask

REACH = 0.1  # half a paddle's height
PADDLE_SPEED = 0.03
CROSSING_SPEED = 0.04
STEEPEST = 0.06
POINTS = 10.0
PIXELS = 16

_LOW = np.array([0, 0, -CROSSING_SPEED, -STEEPEST, 0, 0], np.float32)
_HIGH = np.array([1, 1, CROSSING_SPEED, STEEPEST, 1, 1], np.float32)
_POSITIONS = np.array([0, 1, 4, 5])


class Pong(CompiledTask):
    observation_space: spaces.Space = spaces.Box(_LOW, _HIGH)
    action_space = spaces.Discrete(3)
    action_names = ("Up", "Stop", "Down")
    max_steps = 1000
    draws = 2
    reward_threshold = 185.0  # a game without a miss returns 19 or 20 balls
    takes_numpy = True

    def reset(self, noise: Array) -> Array:
        xp = noise.__array_namespace__()
        return xp.asarray([*_serve(noise), 0.5, 0.5], dtype=xp.float32)

    def step(self, state: Array, action: Array, noise: Array) -> tuple[Array, Array, Array]:
        xp = state.__array_namespace__()

        def within(value: Array, low: float, high: float) -> Array:
            return xp.minimum(xp.maximum(value, low), high)

        x, y, across, upward, rival, own = state
        own = within(own + PADDLE_SPEED * (1 - action), REACH, 1 - REACH)
        rival = within(rival + within(y - rival, -PADDLE_SPEED, PADDLE_SPEED), REACH, 1 - REACH)
        x, y = x + across, y + upward
        upward = xp.where((y < 0) | (y > 1), -upward, upward)
        y = 1 - abs(1 - abs(y))

        arrived, crossed = x >= 1, x <= 0
        hit = arrived & (abs(y - own) <= REACH)
        missed = arrived & ~hit
        returned = crossed & (abs(y - rival) <= REACH)
        serve = _serve(noise)
        upward = xp.where(hit, STEEPEST * within((y - own) / REACH, -1, 1), upward)
        ball = (
            xp.where(missed, 1.0, 1 - abs(1 - abs(x))),
            y,
            xp.where(hit | returned, -across, across),
            xp.where(returned, serve[3], upward),
        )
        ball_now = [xp.where(crossed & ~returned, *both) for both in zip(serve, ball, strict=True)]
        state = xp.asarray([*ball_now, rival, own], dtype=xp.float32)
        return state, POINTS * hit - POINTS * missed, missed

    def render(self, state: Array) -> np.ndarray:
        light = _picture(np.asarray(state), pixels=240, ball_size=0.03)[..., None]
        dark, bright = np.array([18, 24, 38]), np.array([240, 240, 236])
        return (dark + light * (bright - dark)).astype(np.uint8)

    def figures(self, returns: np.ndarray, terminated: np.ndarray) -> dict[str, float]:
        misses = terminated.sum()
        hits = returns.sum() / POINTS + misses
        return {"hit_rate": float(hits / max(hits + misses, 1))}


class BlindPong(Pong):
    observation_space = spaces.Box(_LOW[_POSITIONS], _HIGH[_POSITIONS])

    def observe(self, state: Array) -> Array:
        return state[_POSITIONS]


class PixelPong(Pong):
    observation_space = spaces.Box(0, 255, (PIXELS, PIXELS, 1), np.uint8)

    def observe(self, state: Array) -> Array:
        light = _picture(state, PIXELS, ball_size=1 / PIXELS)
        return (255 * light[..., None] + 0.5).astype(np.uint8)


def _serve(noise: Array) -> tuple[Array, ...]:
    return 0.5, 0.2 + 0.6 * noise[0], -CROSSING_SPEED, STEEPEST * (2 * noise[1] - 1)


def _picture(state: Array, pixels: int, ball_size: float) -> Array:
    """Brightness from 0 to 1. Edges are shaded by how much of a pixel they cover, so that even
    a small picture shows small moves."""
    xp = state.__array_namespace__()
    x, y, _, _, rival, own = state
    across = (xp.arange(pixels, dtype=xp.float32) + 0.5) / pixels
    upward = across[::-1]

    def block(left: Array, height: Array, wide: float, high: float) -> Array:
        rows = xp.clip((high / 2 - abs(upward - height)) * pixels + 0.5, 0, 1)
        columns = xp.clip((wide / 2 - abs(across - left - wide / 2)) * pixels + 0.5, 0, 1)
        return rows[:, None] * columns

    # The paddles stand outside the court, and the ball stays wholly within the picture.
    size = ball_size
    ball = block(size + x * (1 - 3 * size), size / 2 + y * (1 - size), size, size)
    paddles = block(0, rival, size, 2 * REACH) + block(1 - size, own, size, 2 * REACH)
    return xp.minimum(ball + paddles, 1)


def pong(render_mode: str | None = None) -> CompiledEnv:
    return CompiledEnv(Pong(), render_mode)


def blind(render_mode: str | None = None) -> CompiledEnv:
    return CompiledEnv(BlindPong(), render_mode)


def pixels(render_mode: str | None = None) -> CompiledEnv:
    return CompiledEnv(PixelPong(), render_mode)
