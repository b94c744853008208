"""A node's process: its DDS and memory settings, its start and its clean end."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from sim2real_ros.errors import InputError, Sim2RealError
from sim2real_ros.nodes import NODES
from sim2real_ros.pipeline import DISCOVERY_VARIABLE, OVERRIDES_OPTION, discovery_environment
from sim2real_ros.resources import tune_process

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>frames</transport_id><type>SHM</type><segment_size>{size}</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id><type>UDPv4</type><maxInitialPeersRange>32</maxInitialPeersRange>{interfaces}
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="sim2real_ros" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>frames</transport_id><transport_id>udp</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
"""
_LOOPBACK = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"
_SEGMENT_BYTES = 32 << 20
"""Room for the depth and confidence of a 1080p frame, and a second frame's."""


class StopSignal:
    """Notes Ctrl-C and SIGTERM, so that work ends between frames rather than inside one."""

    def __init__(self) -> None:
        self.received = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: setattr(self, "received", True))
                # `ros2 launch` repeats the terminal's Ctrl-C, which would kill Python while it tidies up.
                atexit.register(signal.signal, number, signal.SIG_IGN)


@contextlib.contextmanager
def _dds_profile(wanted: bool) -> Iterator[None]:
    """Fast DDS's own shared-memory segment is 512 kB, which loses or delays larger images."""
    users_own = any(map(os.environ.get, _PROFILE_VARIABLES)) or any(Path().glob("DEFAULT_FAST*_PROFILES.xml"))
    if users_own or not wanted or not Path("/dev/shm").is_dir():
        yield
        return
    # Four nodes take a segment at once, and Docker gives them 64 MB between them.
    size = max(min(_SEGMENT_BYTES, shutil.disk_usage("/dev/shm").free // 6), 1 << 19)
    interfaces = _LOOPBACK if os.environ.get("ROS_LOCALHOST_ONLY") == "1" else ""
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as file:
        file.write(_PROFILE.format(size=size, interfaces=interfaces))
        file.flush()
        os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, file.name))
        try:
            yield
        finally:
            for name in _PROFILE_VARIABLES:
                del os.environ[name]


@contextlib.contextmanager
def ros(arguments: Sequence[str], publishes_frames: bool) -> Iterator[None]:
    """rclpy, started. Signals are left to `StopSignal`."""
    os.environ.update(discovery_environment(os.environ.get(DISCOVERY_VARIABLE, "localhost")))
    try:
        import rclpy
    except ImportError as error:
        raise Sim2RealError(f"ROS 2 is needed: source it, or install the `ros` extra ({error})") from None
    with _dds_profile(publishes_frames):
        try:
            rclpy.init(args=list(arguments), signal_handler_options=rclpy.SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"ROS refused its arguments or parameter file: {error}") from None
        try:
            yield
        finally:
            rclpy.try_shutdown()


def main(name: str) -> None:
    stop = StopSignal()
    tune_process()
    try:
        with ros(sys.argv, publishes_frames=name not in ("navigator", "evaluator", "recorder", "viewer")):
            from rclpy.executors import SingleThreadedExecutor
            from rclpy.parameter import Parameter

            # In ROS a parameter file's entry for one node beats `-p`, so launch arguments come another way.
            given = json.loads(sys.argv[2]) if sys.argv[1:2] == [OVERRIDES_OPTION] else {}
            kind = getattr(importlib.import_module(f"sim2real_ros.nodes.{name}"), NODES[name])
            node = kind(parameter_overrides=[Parameter(key, value=value) for key, value in given.items()])
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            try:
                while not (stop.received or node.done):
                    executor.spin_once(timeout_sec=0.2)
            finally:
                # Left to the garbage collector, an executor can outlive its handles and print a traceback.
                executor.shutdown()
                node.destroy_node()
    except (Sim2RealError, OSError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        sys.exit(2)
