"""Training and export: `python -m training RECIPE`, from a checkout."""
