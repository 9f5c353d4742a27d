"""Risk measures for RLlib's own PPO. docs/rllib.md is the manual."""

from ragirl_ray.rllib.config import risk_averse

__all__ = ["risk_averse"]
