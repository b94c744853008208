"""Structure-to-Image, its ablations and its baselines: one cycle, with different terms switched on."""
