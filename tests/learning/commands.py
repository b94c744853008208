from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def smoke(recipe, out, *more):
    return [recipe, "--preset", "smoke", "--out", str(out), *map(str, more)]


def history(run, figure):
    return [event.value for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars(f"train/{figure}")]
