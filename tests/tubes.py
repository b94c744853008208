"""A straight tube along z, whose geometry is known, as a user's files."""

import numpy as np
import trimesh

RADIUS = 0.015


def write_tube(folder, radius=lambda z: 15 + 0 * z, length=200, name="tube.ply", closed=True):
    """Returns its settings. `radius` and `length` are in mm."""
    z = np.linspace(0, length, length + 1)
    outline = np.column_stack([radius(z), z])
    trimesh.creation.revolve([[0, 0], *outline, [0, length]] if closed else outline, sections=64).export(folder / name)
    (folder / "line.csv").write_text(f"x,y,z\n0,0,0\n0,0,{length}\n")
    return {"mesh": str(folder / name), "mesh_units": "mm", "centreline": str(folder / "line.csv")}
