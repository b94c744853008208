"""Running the models over a whole input, on every core."""
