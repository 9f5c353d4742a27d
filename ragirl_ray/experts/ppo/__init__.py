"""Experts of `algorithm: ppo`: RLlib's PPO under `risk_averse`, then the last layer converged."""
