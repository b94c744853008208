"""Finds a bag's topics by type and encoding. Where there is a choice, it lists them and names the setting."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sim2real_ros.errors import InputError
from sim2real_ros.io.bags.storage import Bag
from sim2real_ros.io.messages import holds_depth
from sim2real_ros.settings import BagSettings

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def _ends(topic: str, *names: str) -> bool:
    return any(f"/{topic}".endswith(f"/{name}") for name in names)


class Topics:
    def __init__(self, bag: Bag, settings: BagSettings) -> None:
        self._bag, self._settings = bag, settings
        first = {t: next((m for _, m in bag.messages(t) if m is not None), None) for t in self._of_kind(*_IMAGES)}
        depths = [topic for topic, message in first.items() if message is not None and holds_depth(message)]
        images = [topic for topic, message in first.items() if message is not None and topic not in depths]
        if not depths and not images:
            raise InputError(f"the bag {bag.path} holds no images. Its topics are:{self._listed(bag.kinds)}")

        estimates = self._narrowed(
            "estimate", depths, [t for t in depths if _ends(t, "estimate/depth", "estimate/relative_depth")]
        )
        truths = [topic for topic in depths if topic not in estimates and "/estimate/" not in f"/{topic}"]
        truths = self._narrowed("depth", depths, [topic for topic in truths if _ends(topic, "sim/depth")] or truths)
        poses = self._of_kind("geometry_msgs/msg/PoseStamped")
        self.candidates = {
            "estimate": [topic for topic in estimates if topic not in truths],
            "depth": truths,
            "image": self._narrowed("image", images, [topic for topic in images if not _ends(topic, "preview")]),
            "pose": self._narrowed("pose", poses, [topic for topic in poses if _ends(topic, "sim/pose")] or poses),
        }

    def _of_kind(self, *kinds: str) -> list[str]:
        return sorted(topic for topic, kind in self._bag.kinds.items() if kind in kinds and self._bag.counts[topic])

    def _listed(self, topics: Iterable[str]) -> str:
        lines = [f"\n  {t} ({self._bag.kinds[t]}, {self._bag.counts[t]} messages)" for t in sorted(topics)]
        return "".join(lines) or " none"

    def _narrowed(self, role: str, possible: list[str], likely: list[str]) -> list[str]:
        """The topic that the user named, or else the likely ones."""
        if not (named := getattr(self._settings, f"{role}_topic")):
            return likely
        if not (found := [topic for topic in possible if topic.lstrip("/") == named.lstrip("/")]):
            raise InputError(f"{self._bag.path} has no {role} topic {named}. These would do:{self._listed(possible)}")
        return found[:1]

    def _only(self, role: str, topics: list[str]) -> str | None:
        if len(topics) > 1:
            estimate = " If one of them is an estimate, name it with --estimate-topic." if role == "depth" else ""
            raise InputError(
                f"{self._bag.path} has several {role} topics; choose one with --{role.replace('_', '-')}-topic "
                f"({role}_topic:= in the pipeline).{estimate}{self._listed(topics)}"
            )
        return topics[0] if topics else None

    def chosen(self, role: str) -> str | None:
        return self._only(role, self.candidates[role])

    def camera_info(self, topic: str) -> str | None:
        """The CameraInfo that lies beside an image topic, or the only one."""
        infos = self._of_kind("sensor_msgs/msg/CameraInfo")
        beside = re.sub(r"[^/]*(/compressed(Depth)?)?$", "camera_info", topic, count=1)
        return self._only("camera_info", self._narrowed("camera_info", infos, [beside] if beside in infos else infos))
