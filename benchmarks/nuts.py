"""The same populations in NumPyro, sampled by one chain of 500 + 1,000 steps, in single floats.

People are centred on their population, which is NUTS's quicker form when each made many choices.
The prior of the spreads and correlations is ragirl's.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS

from ragirl_ray.inference.estimators.population.gibbs import FREEDOM

WARMUP, DRAWS = 500, 1_000


def people(count: int, size: int, shifts=0.0):
    centres = numpyro.sample("centres", dist.Normal(jnp.zeros(size), 5))
    spreads = numpyro.sample(
        "spreads", dist.ImproperUniform(dist.constraints.positive, (), (size,))
    )
    root = spreads[:, None] * numpyro.sample("correlations", dist.LKJCholesky(size))  # uniform
    # Huang and Wand's density of the covariance, times the Jacobian of spreads and correlations.
    precisions = (jnp.linalg.inv(root) ** 2).sum(0)
    prior = size * jnp.log(spreads) - (FREEDOM + 2 * size) * jnp.log(jnp.diag(root))
    numpyro.factor("prior", (prior - (FREEDOM + size) / 2 * jnp.log1p(FREEDOM * precisions)).sum())
    means = jnp.broadcast_to(centres + shifts, (count, size))
    return numpyro.sample("own", dist.MultivariateNormal(means, scale_tril=root))


def gambles(log: dict, who: np.ndarray):
    """Log loss aversion, curvature and temperature; and the effect of `second`, if there is one."""
    logs = (np.log(np.maximum(np.abs(log[name]), 1e-12)) for name in ("gain", "loss"))
    columns = *logs, log["cert"], log.get("second", 0 * who), 2 * log["gamble"] - 1
    table = np.zeros((len(columns), who.max() + 1, np.bincount(who).max()), np.float32)
    for person in range(who.max() + 1):
        table[:, person, : (who == person).sum()] = np.array(columns)[:, who == person]
    gain, loss, cert, second, sign = table

    def model():
        own = people(len(gain), 3 + ("second" in log)).T[..., None]
        aversion = jnp.exp(own[0] + second * own[3]) if "second" in log else jnp.exp(own[0])
        curvature = jnp.exp(own[1])
        utility = (jnp.exp(curvature * gain) - aversion * jnp.exp(curvature * loss)) / 2
        size = jnp.abs(utility / jnp.where(utility > 0, 1, aversion)) + 1e-9
        lead = jnp.sign(utility) * jnp.exp(jnp.log(size) / curvature) - cert
        numpyro.factor("choices", jax.nn.log_sigmoid(sign * lead * jnp.exp(-own[2])).sum())

    return model, 1.0


def balloons(log: dict, who: np.ndarray):
    """Entropic aversion, in twentieths, by diagnosis; and log temperature."""
    counts = np.zeros((2, 12, who.max() + 1), np.float32)
    np.add.at(counts, (log["pump"], log["step"], who), 1)
    groups = np.unique(log["diagnosis"], return_inverse=True)[1][np.unique(who, True)[1]]

    def model():
        effects = numpyro.sample("effects", dist.Normal(jnp.zeros(groups.max()), 5))
        shifts = jnp.append(0, effects)[groups, None] * np.array([1, 0])
        own = people(len(groups), 2, shifts).T
        aversion, temperature = own[0] / 20, jnp.exp(own[1])
        value, total = 0.0, 0.0
        for step in reversed(range(12)):
            burst = 1 / (12 - step)
            growth = burst * jnp.expm1(aversion * 5 * step)
            growth += (1 - burst) * jnp.expm1(-aversion * (5 + value))
            pump = -5.0 * step if step == 11 else -jnp.log1p(growth) / aversion
            value = temperature * jax.nn.softplus(pump / temperature)
            total += (counts[1, step] * pump - counts[:, step].sum(0) * value) / temperature
        numpyro.factor("choices", total.sum())

    return model, np.array([1 / 20, 1])


def sample(name: str, log: dict, labels: list[str]) -> tuple[float, dict[str, np.ndarray]]:
    """The CPU seconds, without compiling, and the draws."""
    who = np.array([labels.index(str(person)) for person in log["person"]])
    model, units = {"gambles": gambles, "balloons": balloons}[name](log, who)
    kernel = NUTS(model)
    first = kernel.init(jax.random.key(0), WARMUP, model_args=(), model_kwargs={})

    def step(state, _):
        return (state := kernel.sample(state, (), {})), state.z

    chain = jax.jit(lambda state: jax.lax.scan(step, state, length=WARMUP + DRAWS)[1])
    compiled = chain.lower(first).compile()
    start = time.process_time()
    places = jax.block_until_ready(compiled(first))
    seconds = time.process_time() - start
    draws = jax.vmap(kernel.postprocess_fn((), {}))(places)
    kept = ("own", "centres", "spreads")
    return seconds, {key: np.asarray(draws[key][WARMUP:]) * units for key in kept}
