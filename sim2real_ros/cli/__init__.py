"""The sim2real command. Each subcommand's module is imported only when it runs, so that --help is quick."""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from sim2real_ros import __version__
from sim2real_ros.errors import Sim2RealError
from sim2real_ros.pipeline import ARGUMENTS


def _positive(text: str) -> float:
    if not (number := float(text)) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above zero")
    return number


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above zero")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sim2real", description="Simulator depth to endoscope video, and back.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    table = "\n".join(f"  {f'{name}:={a.default}':32} {a.meaning}" for name, a in ARGUMENTS.items())
    run = commands.add_parser(
        "run",
        help="the live pipeline, without the ros2 command",
        epilog=f"launch arguments:\n{table}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.add_argument("arguments", nargs="*", metavar="name:=value")
    run.add_argument("--seconds", type=_positive, metavar="N", help="stop this long after all nodes have started")
    run.add_argument("--video", type=Path, metavar="FILE", help="write the preview topic to an .mp4, .mkv or .avi")

    bench = commands.add_parser("bench", help="time the models, beside the papers' models")
    bench.add_argument("--translator", help="a bundled model's name, or a bundle's folder")
    bench.add_argument("--depth-model", help="likewise")
    bench.add_argument("--backend", default="cpu", help="for our models (default: cpu); the papers' run on the CPU")
    bench.add_argument("--threads", type=_count, default=2, help="CPU threads for every model (default: 2)")
    bench.add_argument("--rounds", type=_count, default=8, help="turns that each model takes (default: 8)")
    bench.add_argument("--no-baselines", action="store_true", help="leave out the papers' models")

    commands.add_parser("doctor", help="what is installed, and why a back end cannot run")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    # argparse leaves over the launch arguments that follow an option.
    if options.command == "run" and not any(word.startswith("-") for word in rest):
        options.arguments += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sim2real_ros").setLevel(logging.INFO)
    try:
        importlib.import_module(f"sim2real_ros.cli.{options.command}").main(options)
    except (Sim2RealError, OSError) as error:
        print(f"sim2real: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
