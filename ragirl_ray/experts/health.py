"""What went wrong in training, as an expert's episodes show it. It changes no estimate."""

from scipy.stats import mannwhitneyu

from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.settings import Expert
from ragirl_ray.rollout import rollout

PARTS = 16  # of each sample, whose values are compared by rank: risk measures have heavy tails
MOST_NUMBERS = 256_000_000  # observed in one part, which images would pass
CHANCE_STREAM = 2  # of the expert's seeds
UNFINISHED = (
    "No episode finished before the horizon, although this environment's can. If the expert should "
    "finish, lower its temperature or aversion, or raise the horizon or training.explore_batches."
)
NO_BETTER = (
    "The expert is not clearly better than chance, by its own measure. Lower its temperature, or "
    "raise training.explore_batches."
)
UNSEEDED = (
    "The environment ignores the seed given to reset, so the run cannot be repeated and its "
    "gradients are noisier. Draw its random numbers from self.np_random."
)


def training_warnings(expert: Expert, episodes: Episodes) -> list[str]:
    env = expert.env.example
    found = {
        UNFINISHED: env.can_end and episodes.lengths.min() >= env.horizon > 1,
        NO_BETTER: not _beats_chance(expert, episodes),
        UNSEEDED: expert.env.users_code and not expert.env.survey.seeded,
    }
    return [sentence for sentence in found if found[sentence]]


def _beats_chance(expert: Expert, episodes: Episodes) -> bool:
    """Parts are equal, since a risk measure is biased in few episodes, and a batch at most."""
    example = expert.env.example
    room = MOST_NUMBERS // (example.horizon * example.observed)
    size = min(len(episodes) // PARTS, expert.batch_episodes, room) // SIBLINGS * SIBLINGS
    if not size:
        return True
    env, value = expert.env.build(size), expert.objective.value
    policy = env.opening_policy(env.observed)
    own = [value(episodes.select(slice(i * size, (i + 1) * size))) for i in range(PARTS)]
    seeds = [(expert.root_seed, CHANCE_STREAM, i) for i in range(PARTS)]
    chance = [value(rollout(env, policy, seed)) for seed in seeds]
    return mannwhitneyu(own, chance, alternative="greater").pvalue < 0.05
