"""`sim2real bench`: the product timed through each interface, with its baselines beside it."""
