"""Run by torchrun: trains every recipe, and leaves each rank's own last weights and figures."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from training.loop import train
from training.recipes import RECIPES


def watched(kind, folder):
    class Watched(kind):
        def step(self, step):
            figures = super().step(step)
            state = {
                f"{name}/{key}": weight.detach().contiguous()
                for name in self.optimizers
                for key, weight in self.modules[name].named_parameters()
            }
            state["figures"] = torch.stack([x.detach().float() for x in figures.values()])
            save_file(state, folder / f"{kind.name}-{self.accelerator.process_index}.safetensors")
            return figures

    return Watched


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, kind in RECIPES.items():
        train(watched(kind, folder), kind.presets["smoke"], folder / name)
    torch.distributed.destroy_process_group()
