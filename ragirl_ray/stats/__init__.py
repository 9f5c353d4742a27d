"""Search, intervals and comparison for any criterion. Nothing here knows what a reward is.

An estimator gives a `Criterion` over a `Space`. `search` climbs it to its `Peak`s, `profile` bounds
each parameter, `sandwich` measures clustered noise, and `comparison` says which fits are beaten.
"""
