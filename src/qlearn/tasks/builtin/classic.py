"""JAX ports of Gymnasium's CartPole, Acrobot and MountainCar, for training only."""

import math

from qlearn.tasks.compiled import Array, CompiledTask


class CartPole(CompiledTask):
    max_steps = 500
    draws = 4

    def reset(self, noise: Array) -> Array:
        return 0.1 * noise - 0.05

    def step(self, state: Array, action: Array, noise: Array) -> tuple[Array, Array, Array]:
        xp = state.__array_namespace__()
        _, speed, angle, spin = state
        pole, total, half_length = 0.1, 1.1, 0.5
        sin, cos = xp.sin(angle), xp.cos(angle)
        push = (20.0 * action - 10 + pole * half_length * spin**2 * sin) / total
        turning = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole * cos**2 / total))
        speeding = push - pole * half_length * turning * cos / total
        state = state + 0.02 * xp.stack([speed, speeding, spin, turning])
        return state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))


class MountainCar(CompiledTask):
    max_steps = 200

    def reset(self, noise: Array) -> Array:
        return noise.__array_namespace__().stack([0.2 * noise[0] - 0.6, 0 * noise[0]])

    def step(self, state: Array, action: Array, noise: Array) -> tuple[Array, Array, Array]:
        xp = state.__array_namespace__()
        place, speed = state
        speed = xp.clip(speed + 0.001 * (action - 1) - 0.0025 * xp.cos(3 * place), -0.07, 0.07)
        place = xp.clip(place + speed, -1.2, 0.6)
        speed = xp.where((place <= -1.2) & (speed < 0), 0, speed)
        return xp.stack([place, speed]), -1.0, (place >= 0.5) & (speed >= 0)


class Acrobot(CompiledTask):
    max_steps = 500
    draws = 4

    def reset(self, noise: Array) -> Array:
        return 0.2 * noise - 0.1

    def step(self, state: Array, action: Array, noise: Array) -> tuple[Array, Array, Array]:
        xp = state.__array_namespace__()
        seconds, slopes = 0.2, [self._slope(state, action - 1)]
        for share in (0.5, 0.5, 1.0):  # fourth-order Runge-Kutta
            slopes.append(self._slope(state + share * seconds * slopes[-1], action - 1))
        state = state + seconds / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        angles = (state[:2] + math.pi) % math.tau - math.pi
        fastest = math.pi * xp.asarray([4.0, 9.0])
        state = xp.concat([angles, xp.clip(state[2:], -fastest, fastest)])
        swung_up = -xp.cos(angles[0]) - xp.cos(angles[0] + angles[1]) > 1
        return state, xp.where(swung_up, 0.0, -1.0), swung_up

    def observe(self, state: Array) -> Array:
        xp = state.__array_namespace__()
        cos, sin = xp.cos(state[:2]), xp.sin(state[:2])
        return xp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])

    @staticmethod
    def _slope(state: Array, torque: Array) -> Array:
        """Sutton and Barto's equations, for links of unit mass, length and inertia."""
        xp = state.__array_namespace__()
        upper, lower, upper_spin, lower_spin = state
        sin, cos = xp.sin(lower), xp.cos(lower)
        whole, shared = 3.5 + cos, 1.25 + 0.5 * cos
        lower_pull = 4.9 * xp.sin(upper + lower)
        pull = lower_pull + 14.7 * xp.sin(upper) - sin * lower_spin * (lower_spin / 2 + upper_spin)
        lower_turn = (torque + shared / whole * pull - 0.5 * upper_spin**2 * sin - lower_pull) / (
            1.25 - shared**2 / whole
        )
        return xp.stack([upper_spin, lower_spin, -(shared * lower_turn + pull) / whole, lower_turn])
