# The 22 experts of the thesis's tables 6.2 to 6.5, with this package's defaults.
# For the thesis's years: ragirl sweep thesis --prices FILE --start 1980-01-01 --end 2019-12-31
name: thesis
seeds: [0]
experiments:
  - env: trading
    risk: mean-variance
    aversion: [1, 4, 6, 20, 100]
  - env: trading
    risk: mean-volatility
    aversion: [10, 20, 27, 30, 50, 130]
  - env: portfolio
    risk: mean-variance
    aversion: [0, 0.1, 0.3, 0.5, 0.7, 1]
  - env: gridworld
    risk: entropic
    aversion: [0.3, 0.5, 0.7, 1, 2]
