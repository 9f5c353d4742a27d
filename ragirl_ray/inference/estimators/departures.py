"""What else would explain the behaviour: each departure from the model, freed in turn.

An estimator supplies `widen`, which gives its criterion with one more parameter.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

from scipy.special import chdtrc

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.inference.estimators.allowance import suspected
from ragirl_ray.inference.estimators.rows import rows_of
from ragirl_ray.model import Agent
from ragirl_ray.stats.criterion import Criterion, Peak
from ragirl_ray.stats.levels import CLEAR, PLAIN
from ragirl_ray.stats.parabola import Parabola
from ragirl_ray.stats.profile import BRIEF, profiled, sketched, wald
from ragirl_ray.stats.search import climb

Widen = Callable[[Agent, str], Criterion]  # from an agent and the name that it has newly freed
FINE, COARSE = 0.02, 0.25  # gains in height at which a climb stops, and a parabola takes over


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    narrow: Agent
    base: Peak  # the narrow agent's
    agent: Agent  # with the departure freed
    peak: Peak  # or within a short step of it
    scale: float = 1.0  # of the criterion
    confirmed: float = inf  # the gain by a second criterion, which must show it too to free it

    @cached_property
    def top(self) -> Peak:
        """The peak of the parabola that the criterion has there."""
        return Parabola.around(self.peak)

    @property
    def gain(self) -> float:
        """Twice the rise in the criterion."""
        return max(2 * self.scale * (self.top.height - self.base.height), 0)

    @cached_property
    def p_value(self) -> float:
        return self._tested(self.gain)

    def beats(self, rival: "Trial") -> bool:
        """Even with both freed, this one would be called for."""
        return self._tested(max(self.gain - rival.gain, 0)) < CLEAR

    def clear(self, level: float) -> bool:
        gain = min(self.gain, self.confirmed)
        return self.tail(gain) < level and self._tested(gain) < level

    def _tested(self, gain: float) -> float:
        """A likelihood ratio test, scaled as the departure's own interval is."""
        cutoff = self.peak.cutoffs[self.peak.space.names.index(self.name)]
        return self.tail(gain * PLAIN / cutoff)

    @cached_property
    def rough(self) -> list[Estimate]:
        """Wald's intervals, kept within a limit that the departure starts from."""
        return rows_of(self.agent, (profiled if self.one_sided else wald)(self.top))

    @cached_property
    def rows(self) -> list[Estimate]:
        """The intervals are profiled if the fit's own will rest on them."""
        if not suspected(self.name, self.p_value, self.rough):
            return self.rough
        criterion = self.peak.criterion
        top = Peak(criterion, climb(criterion, self.peak.at, rounds=BRIEF)[0])
        return rows_of(self.agent, sketched(top))

    @property
    def one_sided(self) -> bool:
        parameter = self.agent.parameters[self.name]
        return parameter.neutral in parameter.limits

    def tail(self, gain: float) -> float:
        return float(chdtrc(1, gain)) / (1 + (gain > 0 and self.one_sided))


def trials(agent: Agent, base: Peak, names: Iterable[str], widen: Widen) -> list[Trial]:
    """Of those departures at which the criterion is defined."""
    found = []
    for name in names:
        wide = agent.freeing(name)
        if peak := _climbed(wide, name, widen(wide, name), base):
            found.append(Trial(name, agent, base, wide, peak))
    return found


def called_for(tried: Sequence[Trial], freed: Sequence[Trial]) -> Trial | None:
    """The clearest, if it is significant at 5% after Bonferroni's correction."""
    level = 0.05 / max(len(tried) + len(freed), 1)
    clear = [each for each in tried if each.clear(level)]
    return max(clear, key=lambda each: each.gain, default=None)


def with_departures(fit: Fit, freed: Sequence[Trial], held: Sequence[Trial]) -> Fit:
    """Records what freeing each one did change, or would."""
    found = [
        Departure(parameter=t.name, freed=t in freed, p_value=t.p_value, estimates=_other(t, freed))
        for t in (*freed, *held)
    ]
    return fit.model_copy(update={"departures": [*fit.departures, *found]})


def _other(trial: Trial, freed: Sequence[Trial]) -> list[Estimate]:
    return rows_of(trial.narrow, wald(trial.base)) if trial in freed else trial.rows


def _climbed(agent: Agent, name: str, criterion: Criterion, base: Peak) -> Peak | None:
    """A departure whose neutral value is a limit starts inside it. At the limit its slope says
    little: Fisher's information on a lapse is vast there, and a discount trades off with aversion.
    """
    parameter, found = agent.parameters[name], None
    neutral = base.values[parameter.like] if parameter.like else parameter.neutral
    limited = neutral in parameter.limits
    for value in dict.fromkeys([parameter.typical[0]] * limited + [neutral]):
        start = criterion.space.point(base.values | {name: value})
        at = criterion.slopes(start[None], base.at.solutions)
        found = Peak(criterion, climb(criterion, at, tolerance=FINE if limited else COARSE)[0])
        if found.height > base.height - 0.1:
            return found
    return None
