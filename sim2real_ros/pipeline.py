"""Which nodes the launch arguments start. `ros2 launch` and `sim2real run` both follow this description.

Standard library only: `ros2 launch` imports it in ROS's own Python, outside the user's virtual environment.
"""

from __future__ import annotations

import json
import math
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2real_ros.errors import InputError
from sim2real_ros.io.layouts import find_sequences
from sim2real_ros.resources import resource

PACKAGE = "sim2real_ros"
DISCOVERY_VARIABLE = "SIM2REAL_DISCOVERY"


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


@dataclass(frozen=True)
class Argument:
    default: str
    meaning: str
    parse: Callable[[str], Any] = str
    sources: tuple[str, ...] = ("sim", "dataset", "depth", "image")
    """The kinds of source with which it has an effect."""


_WITH_DEPTH = ("sim", "dataset", "depth")
ARGUMENTS = {
    "source": Argument("sim", "sim; depth or image (you publish sim/* or camera/*); or a C3VD or SimCol3D folder"),
    "translator": Argument("realtime-translator", "a bundled model's name, or a bundle's folder", str, _WITH_DEPTH),
    "depth_model": Argument("realtime-depth", "a bundled model's name, or a bundle's folder"),
    "backend": Argument("auto", "what runs the models", _choice("auto", "cpu", "cuda", "tensorrt", "torch")),
    "depth_topic": Argument("sim/depth", "your name for this topic", _ros_name, _WITH_DEPTH),
    "image_topic": Argument("camera/image_raw", "your name for this topic", _ros_name, ("image",)),
    "camera_info_topic": Argument("", "your name for sim/camera_info or camera/camera_info", _ros_name),
    "pose_topic": Argument("sim/pose", "your name for this topic", _ros_name, _WITH_DEPTH),
    "depth_scale": Argument("0", "metres that one unit of depth stands for; 0 follows REP 118", _number, ("depth",)),
    "depth_is_range": Argument("false", "depth is measured along each ray, not along z", _flag, ("depth",)),
    "pose_axes": Argument("optical", "optical, or body (x forward, z up)", _choice("optical", "body"), ("depth",)),
    "rate": Argument("30", "frames a second", _number, ("sim", "dataset")),
    "seed": Argument("0", "which colon to simulate", int, ("sim",)),
    "camera": Argument("", "a preset or a calibration file, in place of the source's own camera"),
    "namespace": Argument("", "the namespace of all nodes and topics", _namespace),
    "use_sim_time": Argument("false", "follow /clock", _flag),
    "params_file": Argument("", "a ROS parameter file; arguments given here win over it", _file),
    "rviz": Argument("false", "start RViz", _flag),
    "discovery": Argument(
        "localhost", "localhost, or environment to follow ROS's variables", _choice("localhost", "environment")
    ),
}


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


def describe(arguments: Mapping[str, str]) -> Pipeline:
    """`arguments` holds only what the user gave, so that defaults do not hide a parameter file's values."""
    source = arguments.get("source") or "sim"
    kind = source if source in ("sim", "depth", "image") else "dataset"
    given = {name: _parsed(name, text, kind) for name, text in arguments.items() if name not in ARGUMENTS or text}

    def pick(*names: str, **renamed: str) -> dict[str, Any]:
        return {key: given[name] for key, name in ({name: name for name in names} | renamed).items() if name in given}

    depth_input = pick("depth_scale", "depth_is_range", "camera") if kind == "depth" else {}
    nodes: dict[str, dict[str, Any]] = {}
    if kind == "image":
        nodes["depth_estimator"] = {"input": "camera", **pick("backend", "camera", model="depth_model")}
        nodes["preview"] = {"input": "camera"}
    else:
        if kind != "depth":
            nodes["source"] = {"source": source, **pick("rate", "seed", "camera")}
        nodes["translator"] = depth_input | pick("backend", "pose_axes", model="translator")
        nodes["depth_estimator"] = pick("backend", model="depth_model")
        nodes["evaluator"], nodes["preview"] = dict(depth_input), dict(depth_input)
    if kind == "dataset":
        if not Path(source).expanduser().exists():
            raise InputError(f"source {source!r} is not sim, depth or image, and there is no such folder")
        nodes["evaluator"]["max_depth"] = max(s.layout.max_depth for s in find_sequences(Path(source).expanduser()))

    namespace = "/" + given.get("namespace", "")
    info = "camera/camera_info" if kind == "image" else "sim/camera_info"
    topics = {
        "sim/depth": "depth_topic",
        "sim/pose": "pose_topic",
        "camera/image_raw": "image_topic",
        info: "camera_info_topic",
    }
    common = ["--ros-args", "-r", f"__ns:={namespace}"]
    for topic, name in pick(**topics).items():
        common += ["-r", f"{topic}:={name}"]

    processes = []
    for node, parameters in nodes.items():
        files = ["--params-file", given.get("params_file", str(resource("launch") / "pipeline.yaml"))]
        processes.append(Process(PACKAGE, node, [*common, *files, *_overrides(parameters | pick("use_sim_time"))]))
    if given.get("rviz"):
        if not shutil.which("rviz2"):
            raise InputError("rviz:=true needs rviz2, which comes with a full ROS installation; none is on the PATH")
        config = str(resource("launch") / "pipeline.rviz")
        processes.append(Process("rviz2", "rviz2", ["-d", config, *common, *_overrides(pick("use_sim_time"))]))
    environment = discovery_environment(given.get("discovery", "localhost"))
    return Pipeline(namespace.rstrip("/") + "/", processes, environment)


def _parsed(name: str, text: str, kind: str) -> Any:
    if name not in ARGUMENTS:
        raise InputError(f"unknown argument {name!r}; there are: {', '.join(ARGUMENTS)}")
    argument = ARGUMENTS[name]
    try:
        value = argument.parse(text)
    except ValueError as error:
        raise InputError(f"{name}:={text} is not valid: {error}") from None
    if kind not in argument.sources and value != argument.parse(argument.default):
        raise InputError(f"{name} has no effect with a source of {kind}, only with {' or '.join(argument.sources)}")
    return value


def _overrides(parameters: Mapping[str, Any]) -> list[str]:
    # Values are read as YAML; JSON's quotes keep a folder called "123" or "a: b" a string.
    return [w for name, value in parameters.items() for w in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")]
