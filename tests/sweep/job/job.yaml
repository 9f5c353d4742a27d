name: small
experiments:
  - &coins
    env: coins:Coins
    weights: {gain: 1, effort: 0.1}
    horizon: 4
    risk: mean-variance
    aversion: [0.1, 0.3]
    temperature: 0.03 # the default would follow the data that a test changes
    episodes: 400
    training: &brief {batch_steps: 400, explore_batches: 6, polish_batches: 6}
  - <<: *coins
    env_options: {sure: 0.9} # so that it is no neighbour of the others
    aversion: 0.6
    algorithm: ppo
    rllib: {train_batch_size: 80, num_epochs: 1, num_envs_per_env_runner: 10, use_lstm: true}
    training: {batch_steps: 400, explore_batches: 10, polish_batches: 6, max_steps: 6000}
  - env: trading
    env_options: {prices: prices.csv, window: 2}
    risk: mean-volatility
    aversion: 20
    episodes: 20400 # two shards
    training: *brief
