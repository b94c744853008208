"""sim2real bench"""

from __future__ import annotations

import argparse

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from sim2real_ros import DepthEstimator, Translator
from sim2real_ros.evaluation.bench import SIZES, baseline_jobs, our_job, time_jobs


def main(options: argparse.Namespace) -> None:
    translator = Translator.load(options.translator, options.backend, options.threads)
    estimator = DepthEstimator.load(options.depth_model, options.backend, options.threads)
    theirs = {} if options.no_baselines else baseline_jobs(options.threads)
    ours = {f"translation plus depth, {w}x{h}": our_job(translator, estimator, (w, h)) for w, h in SIZES}
    times = time_jobs(ours | theirs, options.rounds)

    table = Table("", *(Column(heading, justify="right") for heading in ("median, ms", "p90, ms", "calls")), box=None)
    for name, values in times.items():
        table.add_row(name, f"{np.median(values):.2f}", f"{np.percentile(values, 90):.2f}", str(len(values)))
    console = Console(markup=False, highlight=False)
    console.print(f"back end {translator.backend}, {options.threads} threads", table)
    if theirs:
        ratio = sum(np.median(times[name]) for name in theirs) / np.median(times[next(iter(ours))])
        console.print(f"At 256x256, ours take 1/{ratio:.0f} of the time that the papers' two models take on the CPU.")
