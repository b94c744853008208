"""python -m training RECIPE --preset NAME --out DIR [settings], and python -m training export DIR BUNDLE."""

from __future__ import annotations

import argparse
import logging
import shlex
import sys
from pathlib import Path

import tyro

from sim2real_ros.errors import Sim2RealError
from training.export import export
from training.loop import train
from training.recipes import RECIPES


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description="Train a model, or export a finished run.")
    commands = parser.add_subparsers(dest="command", required=True)
    exporter = commands.add_parser("export", help="A finished run becomes a bundle.")
    exporter.add_argument("run", type=Path, metavar="DIR")
    exporter.add_argument("bundle", type=Path, metavar="BUNDLE")
    trainers = {}
    for name, recipe in RECIPES.items():
        trainer = trainers[name] = commands.add_parser(name, help=recipe.__doc__, add_help=False, allow_abbrev=False)
        trainer.add_argument("--preset", choices=list(recipe.presets), default=next(iter(recipe.presets)))
        trainer.add_argument("--out", type=Path, metavar="DIR", help="the run's folder (required)")
        trainer.add_argument("--resume", action="store_true", help="continue the run in DIR from its checkpoint")

    chosen, rest = parser.parse_known_args(arguments)
    if chosen.command == "export":
        parser.parse_args(arguments)
        export(chosen.run, chosen.bundle)
        return
    recipe, trainer = RECIPES[chosen.command], trainers[chosen.command]
    if {"-h", "--help"} & set(rest):
        trainer.print_help()
    preset = recipe.presets[chosen.preset]
    settings = tyro.cli(type(preset), default=preset, args=rest, prog=trainer.prog, description=recipe.__doc__)
    if chosen.out is None:
        trainer.error("--out is required")
    train(recipe, settings, chosen.out, chosen.resume, f"python -m training {shlex.join(arguments)}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    try:
        main(sys.argv[1:])
    except (Sim2RealError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("stopped; the same command with --resume continues from the last checkpoint")
