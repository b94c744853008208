"""Bags written by rosbags are read by us, and ours by rosbags."""

import resource
import subprocess
import sys

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from sim2real_ros.errors import InputError
from sim2real_ros.io.bags.storage import Bag
from sim2real_ros.io.bags.writer import BagWriter
from sim2real_ros.io.inputs import open_input
from sim2real_ros.io.messages import decode_depth, decode_image
from sim2real_ros.sim import Simulator

from ..feeds import frames_of, sim2real
from .test_camera import CAMERAS

MS = 1_000_000


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "sim.mcap"
    assert sim2real("simulate", path, "--frames", 6, "--seed", 2, "--width", 48) == 0
    return path


def flat(millimetres):
    return np.full((120, 160), millimetres / 1000, np.float32)


def test_rosbags_reads_a_simulated_bag_with_its_own_definitions(simulated):
    with AnyReader([simulated]) as reader:
        assert {c.topic: c.msgcount for c in reader.connections} == dict.fromkeys(
            ["/sim/depth", "/sim/image", "/sim/camera_info", "/sim/pose", "/tf"], 6
        )
        last = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    frame = Simulator(2, CAMERAS[0].preset("colonoscope").resized(48, 48)).frame(5 / 30)
    np.testing.assert_array_equal(last["/sim/depth"].data.view(np.float32), frame.depth.ravel())
    (moved,) = last["/tf"].transforms
    assert (moved.header.frame_id, moved.child_frame_id) == ("map", "scope_optical")
    assert moved.transform.translation.z == frame.pose[2, 3]
    ours = frames_of(simulated, "depth", "image")[-1]
    assert ours.camera == frame.camera
    np.testing.assert_array_equal(ours.image, frame.image)
    np.testing.assert_allclose(ours.pose, frame.pose, atol=1e-12)


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("compression", ["NONE", "FILE", "MESSAGE"])
def test_split_and_compressed_bags(simulated, tmp_path, storage, compression):
    folder = tmp_path / "my bag #1?"
    folder.mkdir()
    with AnyReader([simulated]) as reader:
        messages = list(reader.messages())
    for number, part in ((2, messages[:15]), (10, messages[15:])):
        writer = rosbag2.Writer(tmp_path / f"part_{number}", version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            types, topics = get_typestore(Stores.ROS2_JAZZY), {c.topic: c.msgtype for c, _, _ in part}
            connections = {topic: writer.add_connection(topic, kind, typestore=types) for topic, kind in topics.items()}
            for connection, time, data in part:
                writer.write(connections[connection.topic], time, data)
        assert len(frames_of(tmp_path / f"part_{number}", "depth")) == 3
        (file,) = (tmp_path / f"part_{number}").glob("part*")
        file.rename(folder / file.name)
    for ours, expected in zip(frames_of(folder, "depth"), frames_of(simulated, "depth"), strict=True):
        np.testing.assert_array_equal(ours.depth, expected.depth)
        np.testing.assert_array_equal(ours.pose, expected.pose)
    with pytest.raises(InputError, match="lacks its file part_2"):
        open_input(tmp_path / "part_2")


def test_a_bag_cut_anywhere_gives_its_finished_frames(simulated, tmp_path):
    whole, expected, counts = simulated.read_bytes(), frames_of(simulated, "depth"), []
    for end in range(len(whole) // 4, len(whole), 1499):
        (tmp_path / "cut.mcap").write_bytes(whole[:end])
        frames = frames_of(tmp_path / "cut.mcap", "depth")
        counts.append(len(frames))
        assert len(frames) >= sum(frame.depth.tobytes() in whole[: end - 40] for frame in expected)
        assert all(np.array_equal(a.depth, b.depth) for a, b in zip(frames, expected, strict=False))
    assert set(counts) >= {2, 3, 4, 5, 6}


def test_a_full_disk_ends_the_bag_with_its_cause(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "sim2real_ros", "simulate", tmp_path / "a.mcap"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "File too large" in result.stderr) == (2, True)
    assert len(frames_of(tmp_path / "a.mcap", "depth")) == 4


def test_frames_pair_by_stamp_however_late_and_across_a_restart(tmp_path):
    bag = BagWriter(tmp_path / "a.mcap")
    bag.camera("/cam/camera_info", CAMERAS[0], 0, 10**12)
    stamps = [0, 400, 800, 0, 400]
    for index, stamp in enumerate(stamps):
        bag.image("/cam/depth", flat(20 + index), stamp * MS, index * MS)
        for offset in (-100, 100):
            pose = np.eye(4)
            pose[0, 3] = 1000 * index + offset
            bag.pose("/pose", pose, max(0, stamp + offset) * MS, index * MS + offset + 100)
    for index in (0, 2, 4):
        bag.image("/theirs", flat(50 + index), stamps[index] * MS + 500, 10**11 + index)
    bag.close()
    frames = frames_of(tmp_path / "a.mcap", "depth", "estimate", estimate_topic="theirs")
    assert [None if f.estimate is None else round(f.estimate[0, 0] * 1000) for f in frames] == [50, None, 52, None, 54]
    posed = frames_of(tmp_path / "a.mcap", "depth", depth_topic="/cam/depth")
    assert [posed[index].pose[0, 3] for index in (1, 2, 4)] == [1000, 2000, 4000]
    assert posed[0].camera == CAMERAS[0]
    with pytest.raises(InputError, match=r"(?s)--depth-topic.*--estimate-topic.*/cam/depth.*/theirs"):
        frames_of(tmp_path / "a.mcap", "depth")
    with pytest.raises(InputError, match=r"(?s)no depth topic /absent.*/cam/depth"):
        open_input(tmp_path / "a.mcap", depth_topic="/absent")


def test_a_wide_slop_pairs_the_nearest(tmp_path):
    bag = BagWriter(tmp_path / "a.mcap")
    for stamp in (0, 30, 60, 90):
        bag.image("/estimate/depth", flat(10 + stamp), stamp * MS, stamp * MS)
    bag.image("/sim/depth", flat(20), 58 * MS, 100 * MS)
    bag.close()
    (frame,) = frames_of(tmp_path / "a.mcap", "depth", "estimate", slop=0.1)
    assert frame.estimate[0, 0] == pytest.approx(0.07)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.db3.zstd", "a.mp4"])
@pytest.mark.parametrize("content", [b"", b"not what its name says" * 9])
def test_a_file_of_another_kind_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_input(tmp_path / name)


def test_real_ros1_codecs_agree(data):
    raw, packed, depth = (Bag(data / f"bags/ros1_ctu_codecs/{n}.bag") for n in ("raw", "compressed", "compressedDepth"))

    def only(bag, topic):
        ((_, message),) = bag.messages(topic)
        return message

    truth = decode_depth(only(raw, "/spot/depth/frontleft/image"))
    assert truth.shape == (240, 424)
    np.testing.assert_array_equal(decode_depth(only(packed, "/spot/depth/frontleft/image/compressed")), truth)
    np.testing.assert_array_equal(decode_depth(only(depth, "/spot/depth/frontleft/image/compressedDepth")), truth)
    for camera in ("hand_color", "hand_mono", "frontleft"):
        topic = f"/spot/camera/{camera}/image"
        (frame,) = frames_of(packed.path, "image", image_topic=f"{topic}/compressed")
        assert np.abs(frame.image.astype(int) - decode_image(only(raw, topic))).mean() < 6  # JPEG of a noisy sensor.
    with pytest.raises(InputError, match=r"(?s)--image-topic.*hand_color"):
        frames_of(raw.path, "image")


@pytest.mark.parametrize("name", ["ros2_ait_images", "ros2_ait_images/images.bag_0.db3"])
def test_a_real_ros2_bag(data, name, tmp_path):
    frames = frames_of(data / "bags" / name, "image")
    assert len(frames) == 3
    assert frames[0].image[..., 0].tolist() == [[0, 128], [128, 255]]
    assert sim2real("eval", data / "bags" / name, "--out", tmp_path / "e") == 0


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("empty", "/rosout"),
        ("talker_db3", r"/topic \(std_msgs/msg/String, 10 messages"),
        ("talker_mcap", r"/topic \(std_msgs/msg/String, 10 messages"),
        ("services_mcap", "_service_event"),
    ],
)
def test_a_real_bag_without_images_lists_its_topics(data, name, listed):
    with pytest.raises(InputError, match=f"(?s)holds no images.*{listed}"):
        open_input(data / f"bags/ros2_{name}")
