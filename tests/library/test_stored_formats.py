"""What an earlier release wrote still opens. The files under tests/stored are never written again."""

from pathlib import Path

import numpy as np
import pytest

from sim2real_ros import Camera, DepthEstimator, Translator
from sim2real_ros.evaluation.results import read_results

from ..feeds import frames_of

STORED = Path(__file__).parents[1] / "stored"


def test_a_dataset_of_version_1():
    (frame,) = frames_of(STORED / "dataset-v1", "depth", "image")
    assert frame.depth[8, 8] == pytest.approx(0.06941927)
    assert frame.image[8, 8].tolist() == [27, 16, 14]
    assert frame.pose[2, 3] == pytest.approx(0.01602837)
    assert frame.camera == Camera.preset("colonoscope").resized(16, 16)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_bundles_of_version_1_give_what_they_gave(backend):
    if backend == "torch":
        pytest.importorskip("torch")
    (frame,), folder = frames_of(STORED / "dataset-v1", "depth", "image"), STORED / "bundles-v1"
    image = Translator.load(folder / "translator", backend)(frame.depth, frame.camera, frame.pose, style=3)
    estimate = DepthEstimator.load(folder / "depth", backend)(frame.image, frame.camera)
    with np.load(folder / "outputs.npz") as then:
        # Today's torch module rounds the wall's texture to fewer bits than the stored graph does.
        np.testing.assert_allclose(image.astype(int), then["image"], atol=1 if backend == "cpu" else 3)
        np.testing.assert_allclose(estimate.depth, then["depth"], rtol=2e-3)
        np.testing.assert_allclose(estimate.confidence, then["confidence"], atol=2e-3)


def test_results_of_version_1():
    (run,) = read_results(STORED / "results-v1")
    assert run.summary["median_scaled"]["rmse_mm"] == pytest.approx(5.364033)
    assert run.rows[0]["median_scaled_rmse_mm"] == pytest.approx(5.36403)
