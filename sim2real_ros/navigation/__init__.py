"""Closing the loop: where the lumen is, a controller that follows it, an environment and a benchmark."""
