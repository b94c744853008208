def smoke(recipe, out, *more):
    return [recipe, "--preset", "smoke", "--out", str(out), *map(str, more)]
