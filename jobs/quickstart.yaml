# Six experts over the three environments and three risk measures.
name: quickstart
seeds: [0]
experiments:
  - env: trading
    risk: mean-volatility
    aversion: [30, 100]
  - env: portfolio
    risk: mean-variance
    aversion: [0.2, 0.8]
    fit: [mean-variance, mean-volatility]
  - env: gridworld
    risk: entropic
    aversion: [0.3, 1]
