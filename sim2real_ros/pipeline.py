"""Which nodes the launch arguments start. `ros2 launch` and `sim2real run` both follow this description.

Standard library only: `ros2 launch` imports it in ROS's own Python, outside the user's virtual environment.
"""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim2real_ros.errors import InputError
from sim2real_ros.io.atomic import refuse_existing
from sim2real_ros.resources import resource

PACKAGE = "sim2real_ros"
DISCOVERY_VARIABLE = "SIM2REAL_DISCOVERY"
OVERRIDES_OPTION = "--overrides"


def _choice(*options: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in options:
            raise ValueError(f"use {' or '.join(options)}")
        return text

    return parse


def _flag(text: str) -> bool:
    return _choice("true", "false")({"1": "true", "0": "false"}.get(text, text.lower())) == "true"


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("use a finite number")
    return number


def _ros_name(text: str) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", text, re.ASCII):
        raise ValueError("a ROS name is letters, digits and underscores between slashes, and starts with no digit")
    return text


def _namespace(text: str) -> str:
    return text.strip("/") and _ros_name(text.strip("/"))


def _file(text: str) -> str:
    if not Path(text).expanduser().is_file():
        raise ValueError("there is no such file")
    return str(Path(text).expanduser())


def _new_bag(text: str) -> str:
    path = Path(text).expanduser()
    path = path if path.suffix.lower() == ".mcap" else path.with_name(f"{path.name}.mcap")
    refuse_existing(path)
    return str(path)


@dataclass(frozen=True)
class Argument:
    default: str
    meaning: str
    parse: Callable[[str], Any] = str
    sources: tuple[str, ...] = ("sim", "depth", "image", "file")
    """The kinds of source with which it can have an effect. A file's reader has the last word."""


_SIM, _WITH_DEPTH, _FOREIGN_DEPTH = ("sim",), ("sim", "depth", "file"), ("depth", "file")
ARGUMENTS = {
    "source": Argument(
        "sim", "sim; depth or image (your topics); a bag, dataset, folder of images, video or /dev/video*"
    ),
    "translator": Argument("realtime-translator", "a bundled model's name, or a bundle's folder", str, _WITH_DEPTH),
    "depth_model": Argument("realtime-depth", "a bundled model's name, or a bundle's folder"),
    "backend": Argument("auto", "what runs the models", _choice("auto", "cpu", "cuda", "tensorrt", "torch")),
    "depth_topic": Argument("", "your name for sim/depth, or the bag's topic", str, _WITH_DEPTH),
    "image_topic": Argument("", "your name for camera/image_raw, or the bag's topic", str, ("image", "file")),
    "camera_info_topic": Argument("", "your name for sim/ or camera/camera_info, or the bag's topic"),
    "pose_topic": Argument("", "your name for sim/pose, or the bag's topic", str, _WITH_DEPTH),
    "depth_scale": Argument(
        "0", "metres that one unit of depth stands for; 0 follows REP 118", _number, _FOREIGN_DEPTH
    ),
    "depth_is_range": Argument("false", "depth is measured along each ray, not along z", _flag, _FOREIGN_DEPTH),
    "pose_axes": Argument("optical", "or body (x forward, z up)", _choice("optical", "body"), _FOREIGN_DEPTH),
    "rate": Argument("0", "frames a second; 0 is the source's own, or 30", _number, ("sim", "file")),
    "seed": Argument("0", "which colon to simulate", int, _SIM),
    "mesh": Argument("", "your own colon, in any format that trimesh reads", _file, _SIM),
    "mesh_units": Argument("", "mm, cm or m", _choice("", "mm", "cm", "m"), _SIM),
    "centreline": Argument("", "the mesh's centre line, as a CSV file of x, y and z", _file, _SIM),
    "start": Argument("", "or the tip's first pose in it: 'x y z qx qy qz qw'", str, _SIM),
    "breathing": Argument("0", "0 to 1", _number, _SIM),
    "peristalsis": Argument("0", "0 to 1", _number, _SIM),
    "navigate": Argument("false", "let the reference controller drive", _flag),
    "command_topic": Argument("", "your name for sim/cmd_vel", _ros_name),
    "steer": Argument("false", "hold the scope still until commands come", _flag, _SIM),
    "clock": Argument("false", "publish /clock, and follow it", _flag, _SIM),
    "lockstep": Argument("false", "that, and wait for a command after each frame", _flag, _SIM),
    "camera": Argument("", "a preset or a calibration file, in place of the source's own camera"),
    "split": Argument("all", "or a dataset's train or test part", _choice("all", "train", "test"), ("file",)),
    "loop": Argument("true", "play a recording again and again; false ends the pipeline with it", _flag, ("file",)),
    "whole_frame": Argument("false", "keep a camera's borders, and any name on them", _flag, ("image", "file")),
    "record": Argument("", "a new .mcap file to record to", _new_bag),
    "namespace": Argument("", "the namespace of all nodes and topics", _namespace),
    "use_sim_time": Argument("false", "follow /clock", _flag),
    "params_file": Argument("", "a ROS parameter file; arguments given here win over it", _file),
    "rviz": Argument("false", "start RViz", _flag),
    "rerun": Argument("false", "start a Rerun view", _flag),
    "discovery": Argument(
        "localhost", "or environment, to follow ROS's own variables", _choice("localhost", "environment")
    ),
}
_TOPICS = ("depth_topic", "image_topic", "camera_info_topic", "pose_topic")
_ANATOMY = ("mesh", "mesh_units", "centreline", "start", "breathing", "peristalsis")
_READER_SETTINGS = (*_TOPICS, "depth_scale", "depth_is_range", "pose_axes", "rate", "camera", "split", "whole_frame")


@dataclass(frozen=True)
class Process:
    package: str
    executable: str
    arguments: list[str]


@dataclass(frozen=True)
class Pipeline:
    namespace: str
    """With a slash at each end."""
    processes: list[Process]
    environment: dict[str, str]


def discovery_environment(discovery: str) -> dict[str, str]:
    """Endoscope video is patient data, so ROS reaches other machines only when the user says so."""
    if discovery == "environment":
        return {DISCOVERY_VARIABLE: discovery}
    if discovery != "localhost":
        raise InputError(f"{DISCOVERY_VARIABLE} must be localhost or environment, not {discovery!r}")
    return {
        DISCOVERY_VARIABLE: discovery,
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        **{name: "" for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER") if name in os.environ},
        **({"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}),
    }


def describe(arguments: Mapping[str, str], python: str = "python3") -> Pipeline:
    """`arguments` holds only what the user gave, so that defaults do not hide a parameter file's values.

    `python` is the interpreter that the nodes will run in.
    """
    source = arguments.get("source") or "sim"
    kind = source if source in ("sim", "depth", "image") else "file"
    given = {name: _parsed(name, text, kind) for name, text in arguments.items() if name not in ARGUMENTS or text}
    if given.get("clock") or given.get("lockstep"):
        if given.get("use_sim_time") is False:
            raise InputError("with clock:=true or lockstep:=true the nodes follow /clock, so use_sim_time must be true")
        given["use_sim_time"] = True
    _check_driving(kind, given)
    namespace = "/" + given.get("namespace", "")
    common = ["--ros-args", "-r", f"__ns:={namespace}"]
    if "use_sim_time" in given:
        common += ["-p", f"use_sim_time:={json.dumps(given['use_sim_time'])}"]
    if "command_topic" in given:
        common += ["-r", f"sim/cmd_vel:={given['command_topic']}"]
    if kind != "file":
        info = "camera/camera_info" if kind == "image" else "sim/camera_info"
        for topic, argument in zip(("sim/depth", "camera/image_raw", info, "sim/pose"), _TOPICS, strict=True):
            if argument in given:
                common += ["-r", f"{topic}:={_parsed(argument, given[argument], kind, _ros_name)}"]

    files = ["--params-file", given.get("params_file", str(resource("launch") / "pipeline.yaml"))]
    nodes = _nodes(source, kind, given, python)
    processes = [
        Process(PACKAGE, node, [OVERRIDES_OPTION, json.dumps(values | _pick(given, "use_sim_time")), *common, *files])
        for node, values in nodes.items()
    ]
    if given.get("rviz"):
        if not shutil.which("rviz2"):
            raise InputError("rviz:=true needs rviz2, which comes with a full ROS installation; none is on the PATH")
        processes.append(Process("rviz2", "rviz2", ["-d", str(resource("launch") / "pipeline.rviz"), *common]))
    environment = discovery_environment(given.get("discovery", "localhost"))
    return Pipeline(namespace.rstrip("/") + "/", processes, environment)


def _check_driving(kind: str, given: Mapping[str, Any]) -> None:
    if kind == "sim":
        return
    if not given.get("navigate"):
        if "command_topic" in given:
            raise InputError(f"with a source of {kind}, command_topic has an effect only with navigate:=true")
    # That preset is the guess for a camera without a calibration.
    elif given.get("camera", "colonoscope") == "colonoscope" or "command_topic" not in given:
        raise InputError(
            "navigate:=true drives only the simulator, unless you give both your camera's calibration (camera:=FILE) "
            "and the topic on which your robot takes commands (command_topic:=NAME)"
        )


def _nodes(source: str, kind: str, given: Mapping[str, Any], python: str) -> dict[str, dict[str, Any]]:
    """Each node's parameters."""
    pick = partial(_pick, given)
    nodes: dict[str, dict[str, Any]] = {}
    held: dict[str, Any] = {"lead": "image" if kind == "image" else "depth"}
    if kind == "sim":
        nodes["source"] = pick("rate", "seed", "camera", *_ANATOMY, "steer", "clock", "lockstep")
        if given.get("navigate"):
            nodes["source"]["steer"] = True
    elif kind == "file":
        nodes["source"] = {"source": source, **pick(*_READER_SETTINGS)}
        held = _inspect(nodes["source"], python)
        nodes["source"] |= pick("loop")

    # Our own source converts as it reads; on the user's topics, each node does.
    foreign = kind in ("depth", "image")
    poses = pick("pose_axes") if foreign else {}
    if held["lead"] == "image":
        if "translator" in given:
            _parsed("translator", given["translator"], "image")
        frames = {"input": "camera", **pick("whole_frame"), **(pick("camera") if foreign else {})}
        nodes["depth_estimator"] = frames | pick("backend", model="depth_model")
    else:
        frames = pick("depth_scale", "depth_is_range", "camera") if foreign else {}
        nodes["translator"] = frames | poses | pick("backend", model="translator")
        nodes["depth_estimator"] = pick("backend", model="depth_model")
        nodes["evaluator"] = frames | _pick(held, "max_depth")
    # Always given, so that no parameter file can start a robot.
    nodes["navigator"] = {"navigate": given.get("navigate", False)}
    nodes["preview"] = frames
    if given.get("rerun"):
        nodes["viewer"] = frames | poses
    if "record" in given:
        nodes["recorder"] = frames | poses | {"path": given["record"]}
    if "source" in nodes and ("record" in given or given.get("loop") is False):
        # So that no frame goes out before every node has found its inputs.
        images = "camera/image_raw" if held["lead"] == "image" else "translated/image"
        truth = "" if held["lead"] == "image" else "sim/depth"
        inputs = {
            "translator": truth,
            "depth_estimator": images,
            "evaluator": f"{truth} estimate/depth",
            "recorder": f"{truth} {images} estimate/depth",
        }
        nodes["source"]["wait_for"] = " ".join(topics for node, topics in inputs.items() if node in nodes)
    return nodes


def _pick(values: Mapping[str, Any], *names: str, **renamed: str) -> dict[str, Any]:
    return {key: values[name] for key, name in ({name: name for name in names} | renamed).items() if name in values}


def _inspect(settings: Mapping[str, Any], python: str) -> dict[str, Any]:
    """What a file holds, from a process that can import the readers."""
    command = [python, "-m", f"{PACKAGE}.io", json.dumps(settings)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    held = (
        {"error": f"{python} cannot read the source:\n{result.stderr}"}
        if result.returncode
        else json.loads(result.stdout)
    )
    if "error" in held:
        raise InputError(held["error"])
    return held


def _parsed(name: str, text: str, kind: str, parse: Callable[[str], Any] | None = None) -> Any:
    if name not in ARGUMENTS:
        raise InputError(f"unknown argument {name!r}; there are: {', '.join(ARGUMENTS)}")
    argument = ARGUMENTS[name]
    try:
        value = (parse or argument.parse)(text)
    except ValueError as error:
        raise InputError(f"{name}:={text} is not valid: {error}") from None
    if kind not in argument.sources and (not argument.default or value != argument.parse(argument.default)):
        raise InputError(f"{name} has no effect with a source of {kind}, only with {' or '.join(argument.sources)}")
    return value
