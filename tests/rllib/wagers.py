"""A task small enough to solve by listing its histories. It shares no code with the package."""

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

ROUNDS, STOP, GAMMA, TEMPERATURE, ALPHA = 3, 0.2, 0.9, 0.05, 0.25
# [offer, action]: chances and rewards. Action 0 declines. Both bets beat that on average.
ODDS = (
    ([(1.0, 0.2)], [(0.5, 2.0), (0.5, 0.0)]),
    ([(1.0, 0.2)], [(0.5, 3.0), (0.5, -0.8)]),
)
AVERSIONS = {"mean-variance": 0.55, "mean-volatility": 0.4, "entropic": 1.0, "mean-cvar": 0.65}


class Wagers(gym.Env):
    """Each round offers a mild bet or a wild one, and may be the last. It shows only the offer."""

    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config=None):
        pass

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.round = 0
        return self._offered(), {}

    def step(self, action):
        outcomes = ODDS[self.offer][action]
        reward = outcomes[int(self.np_random.random() > outcomes[0][0])][1]
        self.round += 1
        stops = bool(self.np_random.random() < STOP)
        return self._offered(), reward, stops, self.round == ROUNDS and not stops, {}

    def _offered(self):
        self.offer = int(self.np_random.integers(2))
        return self.seen(self.offer)

    def seen(self, offer):
        return np.eye(2, dtype=np.float32)[offer]


def discounted(values):
    return sum(GAMMA**t * value for t, value in enumerate(values))


def episodes(policy, rewards=()):
    """Chance, rewards and surprises of each way to go on. `policy` takes the rewards and offer."""
    for offer in range(2):
        for action, chosen in enumerate(policy(rewards, offer)):
            surprise = -np.log(max(chosen, 1e-300))
            for chance, reward in ODDS[offer][action]:
                chance, then = chance * chosen / 2, (*rewards, reward)
                last = len(then) == ROUNDS
                yield chance * (1 if last else STOP), then, (surprise,)
                for later, whole, surprises in () if last else episodes(policy, then):
                    yield chance * (1 - STOP) * later, whole, (surprise, *surprises)


def objective(policy, risk, aversion):
    """From the measures' definitions."""
    chances, rewards, surprises = zip(*episodes(policy), strict=True)
    chances, returns = np.array(chances), np.array([discounted(each) for each in rewards])
    mean = chances @ returns
    if risk == "mean-variance":
        value = mean - aversion * chances @ (returns - mean) ** 2
    elif risk == "entropic":
        value = -np.log(chances @ np.exp(-aversion * returns)) / aversion
    elif risk == "mean-volatility":
        step = mean / (chances @ [discounted([1] * len(each)) for each in rewards])
        squares = [discounted((r - step) ** 2 for r in each) for each in rewards]
        value = mean - aversion * chances @ squares
    else:
        order = np.argsort(returns)
        tail = np.diff(np.minimum(np.cumsum(chances[order]), ALPHA), prepend=0)
        value = (1 - aversion) * mean + aversion * tail @ returns[order] / ALPHA
    return value + TEMPERATURE * chances @ [discounted(each) for each in surprises]


def optimum(risk, aversion):
    """The best objective of any policy, and that policy.

    Each measure is the largest, over a level m, of an expectation (Ben-Tal and Teboulle 2007). So
    this searches over m, and solves each by soft backward induction on the histories.
    """

    def worth(rewards, m):
        total = discounted(rewards)
        if risk == "mean-variance":
            return total - aversion * (total - m) ** 2
        if risk == "entropic":
            return m + (1 - np.exp(aversion * (m - total))) / aversion
        if risk == "mean-volatility":
            return discounted(r - aversion * (r - m) ** 2 for r in rewards)
        return (1 - aversion) * total + aversion * (m - np.maximum(m - total, 0) / ALPHA)

    def choices(rewards, offer, m):
        """[action, ...]: each action's value, in units of this round's temperature."""
        values = [sum(p * after((*rewards, r), m) for p, r in odds) for odds in ODDS[offer]]
        return np.array(values) / (TEMPERATURE * GAMMA ** len(rewards))

    def before(rewards, m):
        soft = sum(logsumexp(choices(rewards, offer, m), 0) for offer in range(2)) / 2
        return TEMPERATURE * GAMMA ** len(rewards) * soft

    def after(rewards, m):
        if len(rewards) == ROUNDS:
            return worth(rewards, m)
        return STOP * worth(rewards, m) + (1 - STOP) * before(rewards, m)

    levels = np.linspace(-3, 5, 801)
    near = levels[before((), levels).argmax()]
    m = minimize_scalar(lambda m: -before((), m), bounds=(near - 0.01, near + 0.01)).x
    return before((), m), lambda rewards, offer: softmax(choices(rewards, offer, m))
