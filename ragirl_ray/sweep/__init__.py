"""Train experts, sample their episodes and invert them, on Ray."""
