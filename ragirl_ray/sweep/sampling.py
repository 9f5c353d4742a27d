"""An expert's episodes, shard by shard. A shard depends on its number, not on who makes it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.envs.users import Copies
from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Returns
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.experts.settings import Expert
from ragirl_ray.policies import Policy
from ragirl_ray.risk.objective import Objective
from ragirl_ray.rollout import rollout

SHARD_STEPS = 1_000_000
SHARD_NUMBERS = 25_000_000  # observed, so that wide observations make shorter shards
COPIES = 2_500  # of a built-in environment at once; more would spill the processor's cache
SAMPLING_STREAM = 1  # of the expert's seeds; training has another


def shard_count(expert: Expert, episodes: int, siblings: int = SIBLINGS) -> int:
    return -(-episodes // _shard_episodes(expert, siblings))


def sample_shard(
    expert: Expert, policy: Policy, episodes: int, index: int, siblings: int = SIBLINGS
) -> pa.Table:
    """Shard `index` of a sample of `episodes`, which is rounded up to whole sibling groups."""
    size, root = _shard_episodes(expert, siblings), expert.root_seed
    copies = expert.batch_episodes if isinstance(expert.env.example, Copies) else COPIES
    copies += -copies % siblings
    end, env, tables = min((index + 1) * size, episodes + -episodes % siblings), None, []
    for first in range(index * size, end, copies):
        if env is None or env.num_envs > end - first:
            env = expert.env.build(min(copies, end - first), siblings)
        batch = rollout(env, policy, (root, SAMPLING_STREAM, first))
        batch = replace(batch, clusters=batch.clusters + first // batch.siblings)
        tables.append(batch.to_arrow(first))
    return pa.concat_tables(tables)


def described(objective: Objective, shard: Episodes) -> tuple[float, ...]:
    """A shard's part of `returns_of`."""
    own, discounts = objective.describe(shard), objective.gamma ** np.arange(len(shard.live))
    mass = discounts @ shard.live.sum(1)
    return len(shard), mass, own["mean"], own["variance"], own["volatility"]


def returns_of(parts: list[tuple[float, ...]]) -> Returns:
    """`Objective.describe` of all the shards together, by the law of total variance."""
    counts, masses, means, variances, volatilities = np.transpose(parts)
    mean, paces = np.average(means, weights=counts), means * counts / masses
    pace = np.average(paces, weights=masses)  # the mean reward of a step
    return Returns(
        mean=mean,
        variance=np.average(variances + (means - mean) ** 2, weights=counts),
        volatility=np.average(volatilities + (paces - pace) ** 2, weights=masses),
    )


def _shard_episodes(expert: Expert, siblings: int) -> int:
    env = expert.env.example
    steps = min(
        SHARD_STEPS,
        SHARD_NUMBERS // (expert.stored if isinstance(expert, PPOExpert) else env.observed),
    )
    return max(steps // env.horizon // siblings, 1) * siblings
