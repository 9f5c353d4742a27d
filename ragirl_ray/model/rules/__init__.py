"""Departures from the logit rule, which alter choices after the agent has planned without them.

Each is a module with two functions. `parameters(labels)` gives its parameters, for actions with
these labels. `applied(logs, offer, values)` gives log-probabilities [..., state, action, batch]
after the rule, and the factor by which a small change in each logit gets through it. A parameter
that `values` lacks is neutral.
"""

from ragirl_ray.model.rules import bias, lapse, stakes

RULES = stakes, bias, lapse  # in the order in which they apply, so a lapse is free of bias
