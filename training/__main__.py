"""python -m training: a recipe, `adapt`, `export`, `study` or `realism`."""

from __future__ import annotations

import argparse
import logging
import sys
from pathlib import Path

from accelerate import PartialState

from sim2real_ros.errors import InputError, Sim2RealError
from sim2real_ros.io.atomic import refuse_existing
from sim2real_ros.resources import keep_buffers
from training import command
from training.export import export, export_pretrained
from training.loop import train
from training.recipes import RECIPES


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m training", description="Train, export and compare models.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, recipe in RECIPES.items():
        commands.add_parser(name, help=recipe.__doc__)
    commands.add_parser("study", help="The papers' protocol, from training to their tables.")

    adapter = commands.add_parser("adapt", help="Fits the bundled translator to your endoscope.")
    adapter.add_argument("frames", metavar="VIDEO", help="or any other input with images")
    adapter.add_argument("bundle", type=Path, metavar="BUNDLE")
    adapter.add_argument("settings", nargs=argparse.REMAINDER, help="any of realtime-translator's")

    exporter = commands.add_parser("export", help="A finished run becomes a bundle.")
    exporter.add_argument("run", metavar="DIR")
    exporter.add_argument("bundle", type=Path, metavar="BUNDLE")
    which = exporter.add_mutually_exclusive_group()
    which.add_argument("--part", default="", help="another of the run's models: `depth` is F of s2i")
    which.add_argument("--pretrained", action="store_true", help="DIR is the hub id or folder of Depth Anything")
    exporter.add_argument(
        "--precision",
        choices=["float32", "float16", "int8"],
        default="float32",
        help="float16 is for a diffusion model; int8 for a real-time one, which then runs in float16 on a GPU",
    )

    realism = commands.add_parser("realism", help="FID, KID and IS of one set of images against another.")
    realism.add_argument("images", metavar="INPUT")
    realism.add_argument("reference", metavar="REFERENCE")
    realism.add_argument("--features", default="inception", help="inception, inception-768, or a hub id or folder")
    return parser


def main(arguments: list[str]) -> None:
    name, *rest = arguments or [""]
    if name in RECIPES:
        recipe = RECIPES[name]
        chosen = command.parse(name, recipe.__doc__, recipe.presets, rest)
        train(recipe, chosen.settings, chosen.out, chosen.resume, chosen.text)
    elif name == "study":
        from training.study import run, settings

        run.study(command.parse(name, run.__doc__, settings.PRESETS, rest))
    elif (options := _parser().parse_args(arguments)).command == "realism":
        from training.image_metrics import print_realism

        print_realism(options.images, options.reference, options.features)
    elif options.command == "adapt":
        refuse_existing(options.bundle)
        out = f"{options.bundle}.run"
        given = ["--preset", "adapt", "--clinical", options.frames, *options.settings]
        main(["realtime-translator", *given, "--out", out, "--resume"])
        if PartialState().is_main_process:
            export(Path(out), options.bundle, precision="int8")
    elif options.pretrained:
        if options.precision != "float32":
            raise InputError("Depth Anything exports in float32")
        export_pretrained(options.run, options.bundle)
    else:
        export(Path(options.run), options.bundle, options.part, options.precision)


if __name__ == "__main__":
    keep_buffers()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    try:
        main(sys.argv[1:])
        PartialState().destroy_process_group()
    except (Sim2RealError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("stopped; the same command with --resume continues from the last checkpoint")
