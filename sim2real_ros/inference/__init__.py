"""Bundles, back ends, and the Translator and DepthEstimator that run on them."""
