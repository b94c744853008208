import csv
import json
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest

from sim2real_ros.io.bags.writer import BagWriter

from ..feeds import sim2real

MS = 1_000_000


def evaluate(source, out, *options, status=0):
    assert sim2real("eval", source, "--out", out, *options) == status
    return json.loads((out / "metrics.json").read_text())


def rows(out):
    return list(csv.DictReader((out / "frames.csv").read_text().splitlines()))


@pytest.fixture
def recorded(tmp_path):
    """Truth is 20 mm throughout. Frame 0 is estimated at 10 mm, frame 1 at 30 mm, frame 2 not at all, and 3 at 20."""
    bag = BagWriter(tmp_path / "theirs.mcap")
    for index, (estimate, late) in enumerate([(10, 5), (30, 7), (None, 0), (20, 9), (None, 0)]):
        stamp = 100 * MS * index
        bag.image("=1+1", np.full((8, 8), 0.02, np.float32), stamp, stamp)
        if estimate:
            bag.image("<script>", np.full((4, 4), estimate / 1000, np.float32), stamp, stamp + late * MS)
    bag.close()
    return tmp_path / "theirs.mcap"


def test_recorded_estimates_worked_out_by_hand(recorded, tmp_path):
    metrics = evaluate(recorded, tmp_path / "e", "--estimate-topic", "<script>")
    assert metrics["frames"] == 3
    assert metrics["median_scaled"]["rmse_mm"] == pytest.approx(0, abs=1e-4)
    assert list(metrics["metric"].values()) == pytest.approx([20 / 3, 20 / 3, 1 / 3, 10 / 3, 1 / 3, 1 / 3], abs=1e-4)
    # The scale is (10 + 30 + 20) 20 / (100 + 900 + 400) = 6 / 7, which leaves errors of 80/7, 40/7 and 20/7.
    assert metrics["sequence_scaled"]["rmse_mm"] == pytest.approx(140 / 21)
    assert metrics["sequence_scaled"]["abs_rel"] == pytest.approx(1 / 3, abs=1e-3)
    assert list(metrics["stability"].values()) == pytest.approx([np.log(3)] * 3)
    assert metrics["recorded"] == pytest.approx(
        {"latency_ms_p50": 7, "latency_ms_p99": 8.96, "dropped": 1, "dropped_share": 0.25}
    )


def test_thresholds_set_the_exit_status(recorded, tmp_path, capsys):
    topic = ("--estimate-topic", "<script>")
    evaluate(recorded, tmp_path / "a", *topic, "--max", "metric.rmse_mm=7", "--min", "frames=3")
    evaluate(recorded, tmp_path / "b", *topic, "--max", "metric.rmse_mm=6", status=1)
    assert "metric.rmse_mm is 6.667, above 6" in capsys.readouterr().err
    evaluate(recorded, tmp_path / "c", *topic, "--max", "rmse=6", status=1)


def test_users_text_stays_text(recorded, tmp_path):
    source = recorded.rename(tmp_path / "<script>alert(1)<.mcap")
    evaluate(source, tmp_path / "<b>$x^$", "--estimate-topic", "<script>")
    metrics = evaluate(source, tmp_path / "e", "--estimate-topic", "<script>", "--compare", tmp_path / "<b>$x^$")
    assert metrics["runs"][1]["metric"] == metrics["metric"]
    assert {row["sequence"] for row in rows(tmp_path / "e")} == {"'=1+1"}
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        text.append,
    )
    parser.feed((tmp_path / "e/report.html").read_text())
    assert not {"script", "b", "link"} & {tag for tag, _ in tags}
    assert all(attributes["src"].startswith("data:") for tag, attributes in tags if tag == "img")
    assert all(words in "".join(text) for words in ("<script>alert(1)<", "<b>$x^$", "=1+1"))


def test_two_runs_give_the_same_files_and_models_compare(tmp_path):
    assert sim2real("simulate", tmp_path / "sim.mcap", "--frames", 12, "--rate", 1) == 0
    first, _ = (
        evaluate(tmp_path / "sim.mcap", tmp_path / name, "--score", "translation", "--score", "images") for name in "ab"
    )
    for name in ("metrics.json", "frames.csv"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert [(run["scored"], run["frames"]) for run in first["runs"]] == [("translation", 12), ("images", 12)]
    assert evaluate(tmp_path / "sim.mcap", tmp_path / "c")["median_scaled"] == first["median_scaled"]

    assert sim2real("translate", tmp_path / "sim.mcap", tmp_path / "pairs") == 0
    assert sim2real("depth", tmp_path / "pairs", tmp_path / "estimates.mcap") == 0
    for source, scored in (("pairs", "images"), ("estimates.mcap", "recorded")):
        metrics = evaluate(tmp_path / source, tmp_path / scored)
        assert (metrics["scored"], metrics["median_scaled"]) == (scored, pytest.approx(first["median_scaled"]))


def test_without_truth_it_reports_what_it_can(tmp_path, frame):
    (tmp_path / "in").mkdir()
    for name in ("=1+1.png", "@2.png"):
        cv2.imwrite(str(tmp_path / "in" / name), frame.image[..., ::-1])
    metrics = evaluate(tmp_path / "in", tmp_path / "e")
    assert (metrics["frames"], metrics["median_scaled"]["rmse_mm"], metrics["stability"]["depth_change"]) == (
        2,
        None,
        0,
    )
    assert 0 < metrics["confidence"] < 1
    assert [row["frame"] for row in rows(tmp_path / "e")] == ["'=1+1.png", "'@2.png"]


def test_stamps_that_never_match_are_an_error(tmp_path, capsys):
    bag = BagWriter(tmp_path / "a.mcap")
    for topic, stamp in (("/sim/depth", 0), ("/estimate/depth", 5 * MS)):
        bag.image(topic, np.full((8, 8), 0.02, np.float32), stamp, stamp)
    bag.close()
    assert sim2real("eval", tmp_path / "a.mcap", "--out", tmp_path / "e") == 2
    assert "--slop" in capsys.readouterr().err
    assert evaluate(tmp_path / "a.mcap", tmp_path / "e", "--slop", 0.01)["frames"] == 1
