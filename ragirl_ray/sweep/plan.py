"""A checked job, expanded into one plan for each expert."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ragirl_ray import envs
from ragirl_ray.envs.making import CREATORS
from ragirl_ray.envs.spec import MOST_OBSERVED, SIBLINGS
from ragirl_ray.errors import InputError, users_code
from ragirl_ray.experts.ppo.settings import MOST_PIXELS, PPOExpert
from ragirl_ray.experts.settings import Expert
from ragirl_ray.risk import measure
from ragirl_ray.store.record import FORMAT, RunRecord, digest, versions
from ragirl_ray.sweep.behaviour import behaviour_of, watching
from ragirl_ray.sweep.inversion import Inversion
from ragirl_ray.sweep.job import Bundle, Experiment, Job, Resources, described, refuse_grouped
from ragirl_ray.sweep.recovered import with_objective
from ragirl_ray.sweep.registered import creator_of
from ragirl_ray.sweep.sampling import shard_count
from ragirl_ray.sweep.source import (
    Source,
    forget_modules,
    search_first,
    source_of,
    source_of_preferences,
)


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to train, sample or invert one expert."""

    id: str  # ends in a hash of all that decides the policy
    expert: Expert
    source: Source  # of all the user's code that it runs
    episodes: int
    shards: int
    inversion: Inversion
    resources: Resources
    release: str  # of ragirl: another may invert differently
    siblings: int = SIBLINGS  # in the sample; training has its own
    settings: dict[str, Any] = field(default_factory=dict)  # what the job's grids chose for it
    # The ids and policies of neighbours that beat it. Training starts from the last; see rivals.py.
    starts: tuple[tuple[str, str], ...] = ()

    @cached_property
    def key(self) -> str:
        """A hash of all that decides the result."""
        inversion = self.inversion.model_dump_json(), self.source.digest
        return digest(self.id, self.episodes, self.siblings, inversion, self.release, FORMAT)

    @property
    def course(self) -> str:
        """A hash of all that decides the policy, but for the budget."""
        code = self.source.digest, self.source.behaviour
        starts = (policy for name, policy in self.starts if name == self.starts[-1][0])
        return digest(self.expert.course, code, self.release, *starts)

    @property
    def trainee(self) -> Expert:
        """A second start from one policy only polishes it, since exploring lost its lead."""
        if not self.starts or self.starts.count(self.starts[-1]) == 1:
            return self.expert
        training = self.expert.training.model_copy(update={"explore_batches": 0})
        return self.expert.model_copy(update={"training": training})

    def trial_bundles(self, nodes: list[Bundle]) -> list[Bundle]:
        """The learner's, then each runner's. It works while they wait, so it needs no CPU.

        Ours are as many as fit. PPO's are as many as were asked for, since they shape its batches.
        """
        need = self.resources.trial.bundle
        each = {name: amount for name, amount in need.items() if name != "GPU"}
        if isinstance(self.expert, PPOExpert):
            runners = self.expert.rllib.env_runners.num_env_runners
        elif (runners := min(self.expert.runners, room_for(each, nodes))) == 1:
            runners = 0
        # RLlib counts its runners' bundles from 1, and Tune would drop an empty first one.
        learner = {"memory": 2**20} | {name: need[name] for name in need.keys() - each}
        return [learner, *[each] * runners] if runners else [need]

    def sample_key(self, policy: str) -> str:
        other = [self.siblings] * (self.siblings != SIBLINGS)  # so that stored samples keep theirs
        return digest(policy, self.episodes, self.shards, *other)

    def result_key(self, policy: str) -> str:
        return digest(policy, self.key)


def room_for(need: Bundle, nodes: list[Bundle]) -> int:
    return int(sum(min(node.get(name, 0) // need[name] for name in need) for node in nodes))


def make_plans(job: Job, folder: Path) -> list[Plan]:
    """Paths in the job, and users' modules, are looked for in `folder`."""
    plans: dict[str, Plan] = {}
    repeats: Counter[str] = Counter()
    keys: set[str] = set()
    specs: dict[str, tuple[envs.EnvSpec, Source]] = {}
    forget_modules()
    for (place, settings), experiment in zip(job.origins, job.experiments, strict=True):
        chosen = ", ".join(f"{path} = {value}" for path, value in settings.items())
        with _under(f"experiments[{place}]" + f" with {chosen}" * bool(chosen)):
            if any(
                ":" in name for name in (experiment.env, experiment.risk, *(experiment.fit or []))
            ):
                search_first(Path.cwd())
                search_first(folder)
            if experiment.objective:
                with _under("objective"):
                    experiment = with_objective(experiment, folder)
            about = experiment.model_dump_json(
                include={"env", "env_options", "weights", "horizon", "algorithm"}
            )
            if about not in specs:
                specs[about] = _environment(experiment, folder)
            for plan in _expand(job, experiment, *specs[about]):
                if plan.key in keys:
                    raise InputError(
                        f"aversion {plan.expert.aversion:g} with seed {plan.expert.seed} is listed "
                        "twice. Remove one from `aversion`, `seeds` or a grid."
                    )
                keys.add(plan.key)
                repeats[plan.id] += 1  # one expert may be sampled or inverted in several ways
                name = plan.id if repeats[plan.id] == 1 else f"{plan.id}-{repeats[plan.id]}"
                plans[name] = replace(plan, id=name, settings=settings)
    return list(plans.values())


@contextmanager
def _under(key: str) -> Iterator[None]:
    """Names the key that a fault in the block belongs to."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{key}: {described(error)}") from None
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _environment(experiment: Experiment, folder: Path) -> tuple[envs.EnvSpec, Source]:
    options, opened = dict(sorted(experiment.env_options.items())), {}  # type: ignore[var-annotated]
    CREATORS.pop(experiment.env, None)
    if creator := creator_of(experiment.env):
        CREATORS[experiment.env] = creator
    with watching(opened):
        most = MOST_PIXELS if experiment.algorithm == "ppo" else MOST_OBSERVED
        spec = envs.resolve(
            experiment.env, options, folder, experiment.weights, experiment.horizon, most
        )
    refuse_grouped("env_options", options, spec.options)
    if not spec.users_code:
        return spec, Source()
    with users_code(f"env: {spec.name} failed to run"):
        behaviour = behaviour_of(spec, opened)
    return spec, replace(source_of(spec), behaviour=tuple(behaviour.items()))


def _expand(job: Job, experiment: Experiment, env: envs.EnvSpec, source: Source) -> Iterator[Plan]:
    _check_honoured(experiment, env)
    with _under("risk"):
        risk = measure(experiment.label).label
        trains = source + source_of_preferences([risk])
    with _under("fit"):
        for label in experiment.fit or []:
            measure(label)
        runs = trains + source_of_preferences(experiment.fit or [])
    asked = experiment.model_dump(include={"methods", "fit", "fix"}, exclude_none=True)
    inversion, release = Inversion(**asked), versions()["ragirl-ray"]
    episodes = experiment.episodes or env.defaults.episodes
    episodes += -episodes % (siblings := experiment.siblings or SIBLINGS)
    shared = experiment.model_dump(include={"temperature", "gamma", "training"})
    resources = experiment.resources or job.resources
    create: Any = Expert.create
    if experiment.algorithm == "ppo":
        create = partial(PPOExpert.of, experiment.rllib)
    elif experiment.rllib or resources.trial.gpus:
        key = "rllib" if experiment.rllib else "resources.trial.gpus"
        raise InputError(f"{key} needs `algorithm: ppo`.")
    for aversion in experiment.aversion:
        for seed in job.seeds:
            expert = create(env, risk, aversion, seed, **shared)
            refuse_grouped("training", experiment.training, dict(expert.training))
            for _, part in expert.rllib if isinstance(expert, PPOExpert) else ():
                refuse_grouped("rllib", experiment.rllib, dict(part))
            inversion.check(expert)
            name, shards = _name(expert, trains), shard_count(expert, episodes, siblings)
            yield Plan(
                name, expert, runs, episodes, shards, inversion, resources, release, siblings
            )


def _check_honoured(experiment: Experiment, env: envs.EnvSpec) -> None:
    if (size := experiment.siblings or 1) > 1 and env.build(size, size).siblings != size:
        raise InputError(f"siblings: the episodes of {env.name} are always independent.")
    unpaid = [name for name in env.example.feature_names if name not in (experiment.weights or ())]
    if experiment.objective and unpaid:
        raise InputError(f"objective: it has no weight for {unpaid[0]}. Give one in `weights`.")


def _name(expert: Expert, source: Source) -> str:
    """Such as trading-entropic-4-s0-1a2b3c4d: safe in a path, a URL and a shell."""
    env = re.split("[:/]", expert.env.name)[-1][:40]
    words = f"{env}-{measure(expert.risk).name}-{expert.aversion:g}-s{expert.seed}"
    safe = re.sub(r"[^a-z0-9._-]", "", words.lower().replace("--", "-minus")).lstrip("._-")
    return f"{safe}-{digest(expert.model_dump_json(), source.digest)[:8]}"


def make_record(job: Job, plans: list[Plan], typed: Sequence[str] = ()) -> RunRecord:
    """Each environment is stored once, since trading's holds every price."""
    specs = {id(plan.expert.env): plan for plan in plans}
    names = {key: digest(p.expert.env.model_dump_json()) for key, p in specs.items()}
    environments = {
        names[key]: envs.stored(plan.expert.env) | {"source": plan.source.digest}
        for key, plan in specs.items()
    }
    experts = {
        plan.id: plan.expert.model_dump(mode="json", exclude={"env"})
        | {"env": names[id(plan.expert.env)], "episodes": plan.episodes, "shards": plan.shards}
        | {"siblings": plan.siblings}
        | plan.inversion.model_dump(mode="json")
        for plan in plans
    }
    return RunRecord(
        command="sweep",
        title=job.name,
        settings=job.settings,
        resolved={"experts": experts, "environments": environments},
        keys=[plan.key for plan in plans],
        typed=list(typed),
    )
