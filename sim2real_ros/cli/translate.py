"""sim2real translate INPUT OUT"""

from __future__ import annotations

import argparse
from functools import partial

from sim2real_ros import Translator
from sim2real_ros.cli.common import choose_gpu, reader_of, run_conversion
from sim2real_ros.io.pairs import Contents
from sim2real_ros.offline.stream import translated


def main(options: argparse.Namespace) -> None:
    choose_gpu()
    reader = reader_of(options)
    reader.require("depth")
    translator = Translator.load(options.translator, options.backend, threads=1)
    work = partial(translated, translator=translator, controls=translator.bundle.control_values(dict(options.control)))
    contents = Contents(
        streams=["depth", "image"], origin="translated", max_depth=reader.max_depth, rate=reader.rate("depth")
    )
    run_conversion(options, reader, ["depth"], translator, work, contents)
