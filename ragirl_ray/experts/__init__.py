"""Risk-averse experts, trained by an RLlib algorithm. Only `settings` is light to import."""
