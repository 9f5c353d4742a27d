"""The report's terms, each explained under the part of the page that first uses it."""

import re

from markupsafe import Markup

# By the pattern that finds it: the term, and its meaning.
TERMS = {
    r"\bok\b": ("ok", "Its interval is finite, and no check objects. It may be reported."),
    "not identified|was identified": (
        "not identified",
        "The data do not pin the number down, or a check doubts it. Report no estimate; a range, "
        "where one is given, is what the data allow.",
    ),
    "misfit": ("misfit", "No values explain the behaviour, so the model itself is wrong."),
    r"\bfixed\b|\bheld at": (
        "fixed",
        "Held, not estimated: by you, or at 1 or -1 to give the reward its unit, or at its "
        "neutral value because the task cannot show it.",
    ),
    r"\breason\b": ("reason", "The check that withheld ok. Its sentence is among the details."),
    r"(?<!\S)\[-?\d[\d.e-]*\]": ("[brackets]", "A number that is withheld or has no verdict."),
    "95% interval": ("95% interval", "A range made to hold the true value in 19 studies of 20."),
    r"\bexperts?\b": ("expert", "An agent trained with known values, the truth, to test ragirl."),
    r"\bpreferences?\b": ("preference", "A model of what a gamble is worth to the chooser."),
    "mean-variance": ("mean-variance", "A gamble is worth its mean less aversion × its variance."),
    "mean-volatility": ("mean-volatility", "The mean, less aversion × single steps' variance."),
    "entropic": ("entropic", "Exponential utility: the same aversion at any wealth."),
    "mean-cvar": ("mean-cvar", "A blend of the mean and the mean of the worst outcomes."),
    r"\bcrra\b": ("crra", "Power utility: aversion to risks relative to wealth."),
    r"\bprospect\b": ("prospect", "Prospect theory: gains and losses are valued differently."),
    "noise=utility": ("noise=utility", "The noise in choices acts on utilities, not on money."),
    r"\bshortfall\b": ("shortfall", "Loss aversion around the gamble's own worth."),
    r"\benvelope\b": (
        "envelope",
        "The worst odds within lower and upper bounds are feared.",
    ),
    r"(?<!loss-)aversion": ("aversion", "Dislike of risk: 0 is neutral, and below 0 seeks risk."),
    "loss-aversion": ("loss-aversion", "How many times more a loss weighs than an equal gain."),
    "curvature": ("curvature", "Below 1, each further unit gained or lost matters less."),
    r"\bweighting\b": ("weighting", "Below 1, small chances count for more than they are."),
    r"\bweights?\b": ("weight", "What a unit of one part of the outcome (a feature) is worth."),
    r"\breward\b": ("reward", "What an outcome is worth: its features times their weights."),
    "temperature": ("temperature", "Noise in the choices. At 0 the best option is always taken."),
    r"\bepisodes?\b": ("episode", "A run of decisions. Its return is the sum of its rewards."),
    "median person": ("median person", "Half the population lies above them, and half below."),
    r"\beffects?\b": ("effect", "The change in a parameter that goes with a column of the log."),
    r"\bp [<=]": ("p", "The chance of so large an effect if in truth there is none."),
    r"\blog scale": ("log scale", "An effect or spread of 0.1 on it is about 10%."),
    "logit scale": ("logit scale", "The log-odds of a parameter's place between its limits."),
    "log-distance": ("log-distance scale", "The log of a parameter's distance from its limit."),
    r"\bspread of": ("spread", "The standard deviation between people, less the noise."),
    r"\btypes?\b": (
        "type",
        "A kind of people, told from the others by their choices.",
    ),
    "reliability": ("reliability", "The share of people's differences that is real, from 0 to 1."),
    r"\bby likelihood": ("likelihood", "Finds the values that make the choices most probable."),
    r"\bgmm\b": ("gmm", "Finds the values under which no small change of behaviour would pay."),
    r"\bgirl\b": ("girl", "The original form of gmm, with no interval and no verdict."),
    "cross-check": ("cross-check", "A second method on the same data. It is not the finding."),
    r"\btie[sd]?\b": ("tie", "The data cannot tell which of these preferences is right."),
    r"\bpolicy\b": ("policy", "The chance of each action in each situation."),
    "held-out": ("held-out", "Left out of the fitting, and so a fair test of prediction."),
    "log-likelihood": ("log-likelihood", "The log of the choices' chance. Higher is better."),
    r"\bcriterion\b": ("criterion", "The lack of fit, which the estimate makes smallest."),
    r"\bgradient\b": ("gradient", "How much small changes of behaviour would still gain."),
    "degree of freedom": ("degree of freedom", "A test of the fit that the estimates left over."),
}


class Glossary:
    """Remembers which terms a page has explained."""

    def __init__(self) -> None:
        self.left = dict(TERMS)

    def new_in(self, html: str) -> list[tuple[str, str]]:
        text = Markup(re.sub(r"<kbd>.*?</kbd>|<[^>]*>|--[a-z-]+", " ", html)).unescape().lower()
        return [self.left.pop(each) for each in list(self.left) if re.search(each, text)]
