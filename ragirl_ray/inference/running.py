"""`infer` with no log: runs an agent in its environment, for as long as more episodes help."""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from ragirl_ray.envs.features import SCALAR
from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, users_code
from ragirl_ray.estimates import Estimate, Finding, Result
from ragirl_ray.inference.estimation import Fitted
from ragirl_ray.inference.evidence.agent.environment import (
    Stage,
    name_of,
    showing_progress,
    takes_nothing,
)
from ragirl_ray.inference.evidence.agent.players import Player, player_of
from ragirl_ray.inference.evidence.agent.playing import COPIES, Play, Shard, joined
from ragirl_ray.inference.evidence.sources import Played
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import Reading, read_evidence
from ragirl_ray.paths import importing_here
from ragirl_ray.readers.columns import Columns
from ragirl_ray.reasons import Reason, note
from ragirl_ray.steps import counted, say

FIRST, GROWTH = 1024, 4  # episodes in the first round, and how many times as many in each next
SETTLED = 0.9, 1.03  # an interval's last width over its new one. Sampling error alone makes it 2
USUAL_STEPS = 3_000_000  # the most, unless --episodes says otherwise
MOST_NUMBERS = 100_000_000  # in all the rows together, which a fit holds in memory
Runner = Callable[[Callable[[Sequence[int]], Iterator[Shard]], range], Iterator[Shard]]


@dataclass(frozen=True, eq=False)
class Running:
    """The options that say what to run."""

    env: Any = None
    agent: str | None = None  # where `policy` is to be imported from
    horizon: int | None = None
    seed: int | None = None
    episodes: int | None = None  # the most

    @classmethod
    def split(cls, episodes: Any, given: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """These, and the other options of `infer`. `episodes` is a log, or how many to run."""
        names = [each.name for each in fields(cls)]
        own = {name: given[name] for name in names if given.get(name) is not None}
        rest = {name: value for name, value in given.items() if name not in names}
        if isinstance(episodes, Integral | float):
            own["episodes"] = episodes
        elif episodes is not None and "env" in own:
            raise InputError("--env takes the place of a log. With a log, give it as --dynamics.")
        elif episodes is None and "env" not in own:
            raise InputError("Give a log; or --env and --agent, to have the agent run.")
        for name in own.keys() - {"env", "agent"}:
            if "env" not in own:
                raise InputError(f"--{name} is for an agent that is run. Give --env, and no log.")
            least = int(name != "seed")
            if not isinstance(own[name], Integral) or own[name] < least:
                raise InputError(f"--{name} is a whole number from {least}, not {own[name]!r}.")
            own[name] = int(own[name])
        if "agent" in own:
            if rest.get("policy") is not None:
                raise InputError("--agent gives the policy. Leave out --policy.")
            rest["policy"] = _imported(own["agent"])
        return cls(**own), rest

    @property
    def settings(self) -> dict[str, Any]:
        """For the record. They name code, so they are never taken back from a folder."""
        given = vars(self) | {"env": None if self.env is None else name_of(self.env)}
        return {name: value for name, value in given.items() if value is not None}


def _imported(name: Any) -> Any:
    """A policy, or a class or function with no arguments that makes one."""
    if not isinstance(name, str) or ":" not in name:
        raise InputError(f"--agent takes package.module:name, not {name!r}.")
    with users_code(f"{name} cannot be loaded"), importing_here():
        found: Any = pkgutil.resolve_name(name)
        own = player_of(found)
        makes = bool(own and own.ask is found and takes_nothing(found))
        found = found() if makes else found
    if not player_of(found):
        raise InputError(f"--agent {name} is a {type(found).__name__}, which is no policy.")
    return found


def run_agent(
    running: Running, options: Options, fit: Callable[[Reading], list[Fitted]]
) -> tuple[Reading, list[Fitted]]:
    """Fits ever more episodes. The rounds depend on the results alone, and not on the machine."""
    _check(options)
    player, env = options.policy, running.env
    env = showing_progress(env, player.gamma) if player.sees_progress else env
    stage = Stage.of(env, options.columns.feature, running.horizon).sharing_draws()
    play = Play(player.facing(stage.shape), stage, running.seed or 0)
    play, trial = play.suited(may_nudge=not options.fix.get("temperature"))
    most, options = _most(running.episodes, trial), _completed(options, play)
    shards: list[Shard] = []
    counts, before = [min(FIRST, most)], None
    while counts[-1] < most:
        counts.append(min(GROWTH * counts[-1], most))
    with _runner() as run:
        for count in counted(counts, "{:,} episodes".format):
            numbers = range(len(shards), -(-count // COPIES))
            played = run(play.shards, numbers)
            shards += [
                shard for _, shard in zip(counted(numbers, lambda _: "batch"), played, strict=True)
            ]
            fitted = fit(reading := _reading(play, options, *joined(shards, count)))
            result = fitted[0].result
            say(f"{count:,} episodes: {_shown(result)}")
            if play.bounding or _settled(before, result):
                break
            before = result
    return replace(reading, options=options), fitted


def _check(options: Options) -> None:
    if not isinstance(options.policy, Player):
        raise InputError("--env needs the agent to run: give --agent, or in Python policy=.")
    given = vars(options.columns) | {n: getattr(options, n) for n in ("task", "dynamics", "person")}
    for name in sorted(given.keys() - {"feature", "cut_off"}):
        if given[name] not in (None, ()):
            option = name.replace("_", "-")
            raise InputError(f"--env takes the place of a log. Leave out --{option}.")
    for name in (name for name in options.columns.feature if "=" in name):
        raise InputError(f"With --env, --feature names a key of info, and cannot be {name!r}.")
    if str(options.columns.cut_off or False).lower() not in ("true", "false"):
        raise InputError("With --env, --cut-off is true or false: whether the horizon cuts short.")


def _reading(play: Play, options: Options, episodes: Episodes, played: Played) -> Reading:
    """The episodes as a log with its policy, and with its odds where those are known."""
    stage, cuts = play.stage, str(options.columns.cut_off).lower() == "true"
    episodes = replace(episodes, cut_off=cuts & (episodes.lengths == stage.horizon))
    options = replace(options, columns=Columns(), policy=played)
    if stage.table and not cuts:
        options = replace(options, policy=replace(played, table=play.table), dynamics=stage.table)
        episodes = stage.by_state(episodes)
    reading = read_evidence(episodes, options)
    groups = {name: replace(e, findings=_findings(play)) for name, e in reading.groups.items()}
    return replace(reading, groups=groups)


def _most(asked: int | None, trial: Episodes) -> int:
    """Episodes, in whole groups of siblings."""
    steps = trial.lengths.mean()
    outputs = trial.actions.max() + 1 if trial.discrete else 2 * trial.actions.shape[1]
    width = 2 * trial.observations.shape[1] + outputs + trial.features.shape[1] + 4
    room = int(MOST_NUMBERS / width / steps)
    if (asked or COPIES) > room:
        raise InputError(f"Only {room:,} such episodes fit in memory. Give fewer --episodes.")
    most = asked or min(max(int(USUAL_STEPS / steps), FIRST), FIRST * GROWTH**4, room)
    return most + -most % SIBLINGS


def _completed(options: Options, play: Play) -> Options:
    """With what the environment and the agent say of themselves, where the user has not."""
    fix, player = dict(options.fix), play.player
    if set(play.stage.features) - set(options.candidate) == {SCALAR}:
        fix.setdefault(f"weight:{SCALAR}", 1.0)
    if play.manner.nudged or play.bounding:
        if fix.setdefault("temperature", 0.0):
            raise InputError("The agent never varies. Leave out the --fix of its temperature.")
        if not any(fix.get(f"weight:{name}") for name in play.stage.features):
            raise InputError(
                "The agent is greedy, and where it switches does not show which way up its reward "
                f"is. Give one weight, as in --fix weight:{play.stage.features[0]}=1."
            )
    gamma = player.gamma if options.gamma is None else options.gamma
    return replace(options, fix=fix, gamma=gamma)


def _findings(play: Play) -> tuple[Finding, ...]:
    stage, manner = play.stage, play.manner
    said = {
        f"The agent takes {manner.exploration:.2%} of its actions at random. Those steps count as "
        "the environment's doing.": manner.exploration > 0,
        "The agent is greedy, or nearly so. It was read from where it switches between actions, "
        "by tossing a coin near each switch.": manner.reach is not None,
        "The agent's actions never vary. It was read by adding a little noise to them.": (
            manner.jitter is not None
        ),
        f"{stage.spec.name} ignores the seed given to reset, so episodes share no draws, and "
        "another run will differ.": not stage.seeded,
    }
    only = Reason.BOUNDS.found("A greedy agent on few states is the same for a range of values.")
    notes = [note("read", sentence) for sentence, holds in said.items() if holds]
    return (*notes, *[only] * play.bounding)


def _watched(result: Result) -> list[Estimate]:
    """The best fit's own parameters, such as its aversion; or else all that are free."""
    free = [row for row in result.fits[0].estimates if not row.fixed]
    return [r for r in free if r.parameter != "temperature" and ":" not in r.parameter] or free


def _shown(result: Result) -> str:
    rows = [row for row in _watched(result.unsigned) if row.bounded]
    said = (f"{r.parameter} {r.estimate:.3g} ({r.low:.3g} to {r.high:.3g})" for r in rows)
    return f"{result.fits[0].risk}, {', '.join(said)}" if rows else "no interval yet"


def _settled(before: Result | None, now: Result) -> bool:
    """Whether no interval is still narrowing, or more episodes cannot mend what is wrong."""
    codes = {finding.code for finding in now.fits[0].findings}
    if now.error and Reason.FEW_DATA not in codes:
        return True
    same = [fit for fit in before.fits if fit.risk == now.fits[0].risk] if before else []
    earlier = {row.parameter: row for fit in same[:1] for row in fit.estimates}
    return bool(same) and not any(_moves(earlier.get(r.parameter), r) for r in _watched(now))


def _moves(before: Estimate | None, now: Estimate) -> bool:
    """An interval to one side of 0 grows with its estimate, so it is judged by its ends' ratio."""
    if not (before and before.bounded and now.bounded):
        return True
    ends = np.array([before.ends, now.ends])
    widths = np.ptp(np.log(abs(ends)) if (ends > 0).all() or (ends < 0).all() else ends, axis=1)
    return not SETTLED[0] * widths[1] <= widths[0] <= SETTLED[1] * widths[1]


@contextmanager
def _runner() -> Iterator[Runner]:
    """Ray's tasks if this process has joined a cluster, or has been told of one."""
    ray = sys.modules.get("ray")
    address = (
        os.environ.get("RAY_ADDRESS") or "local"
    )  # a URL is a dashboard's, for submitting jobs
    if not (ray and ray.is_initialized()) and (address == "local" or "://" in address):
        yield lambda work, numbers: work(numbers)
        return
    from ragirl_ray.rllib.tasks import spreading

    with spreading(say) as run:
        yield run
