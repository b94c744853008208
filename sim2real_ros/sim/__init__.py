"""The colon simulator: seeded meshes, ray casting and the scope's motion."""

from sim2real_ros.sim.colon import Colon
from sim2real_ros.sim.simulator import Simulator

__all__ = ["Colon", "Simulator"]
