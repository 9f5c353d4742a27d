"""The peer for speed: the trading environment and a policy's network, jitted whole in JAX.

Its update is one Adam step on every layer, along the sampled gradient of mean-variance.
"""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ragirl_ray.envs.trading import Trading
from ragirl_ray.policies import Policy

STEPS = 500_000  # in one timing


def jax_rates(env: Trading, policy: Policy, aversion: float) -> dict[str, Callable[[], float]]:
    """Each call times steps a CPU second, without compiling, in batches of the env's size."""
    count, horizon, fee = env.num_envs, env.horizon, float(env.weights[1])
    moves = jnp.asarray(env.moves[env.window :])
    windows = jnp.asarray(np.lib.stride_tricks.sliding_window_view(env.signals, env.window))

    def log_chances(layers, seen):
        for weights, bias in layers[:-1]:
            seen = jnp.tanh(seen @ weights + bias)
        return jax.nn.log_softmax(jnp.pad(seen @ layers[-1][0] + layers[-1][1], [(0, 0), (1, 0)]))

    def rollout(layers, key):
        of_days, of_actions = jax.random.split(key)
        days = jax.random.randint(of_days, (count,), 0, len(moves) - horizon + 1)

        def step(before, now):
            t, draws = now
            left = jnp.full(count, 1 - 2 * t / horizon)
            seen = jnp.column_stack([windows[days + t], before, left])
            short, flat, _ = jnp.exp(log_chances(layers, seen)).T
            actions = (draws >= short).astype(int) + (draws >= short + flat)
            position = actions - 1.0
            rewards = position * moves[days + t] - fee * abs(position - before)
            return position, (seen, actions, rewards)

        draws = jax.random.uniform(of_actions, (horizon, count))
        return jax.lax.scan(step, jnp.zeros(count), (jnp.arange(horizon), draws))[1]

    def update(layers, moments, key):
        seen, actions, rewards = rollout(layers, key)
        to_go = jax.lax.cumsum(rewards, reverse=True)
        credit = to_go - aversion * (to_go[0] - to_go[0].mean()) ** 2

        def loss(layers, seen, actions, credit):
            taken = (log_chances(layers, seen) * jax.nn.one_hot(actions, 3)).sum(1)
            return -taken @ (credit - credit.mean()) / count

        def add(total, step):  # a step at a time keeps the layers in the cache
            return jax.tree.map(jnp.add, total, jax.grad(loss)(layers, *step)), None

        zeros = jax.tree.map(jnp.zeros_like, layers)
        steps, moments = adam.update(jax.lax.scan(add, zeros, (seen, actions, credit))[0], moments)
        return optax.apply_updates(layers, steps), moments

    adam = optax.adam(1e-3)
    keys = list(jax.random.split(jax.random.key(0), STEPS // count // horizon))
    layers = [(jnp.array(m[:, :-1].T), jnp.array(m[:, -1])) for m in (*policy.hidden, policy.head)]

    def rate(work, *arguments):
        jax.block_until_ready((work := jax.jit(work))(*arguments, keys[0]))

        def timed():
            start = time.process_time()
            for key in keys:
                jax.block_until_ready(work(*arguments, key))
            return len(keys) * count * horizon / (time.process_time() - start)

        return timed

    return {
        "jax rollout": rate(rollout, layers),
        "jax update": rate(update, layers, adam.init(layers)),
    }
