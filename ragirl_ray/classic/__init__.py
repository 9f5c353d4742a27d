"""Inverse reinforcement learning that ignores risk: Ng and Russell's programs, and MaxEnt."""
