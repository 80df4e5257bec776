"""What a key does to a study: which keys pose another problem, another split, or only a repeat."""

SOURCE_KEYS = (
    *("data", "data.path", "data.label", "data.classes", "data.samples", "data.noise"),
    *("data.header", "data.ignore", "data.categorical", "data.decimal", "data.group", "data.time", "task"),
    *("data.features", "data.difficulty"),
)
PROBLEM_KEYS = (*SOURCE_KEYS, "metric")
SPLIT_KEYS = ("data.seed", "data.test")
# `data.seed` is a repeat too where the data brings its own test part.
REPEAT_KEYS = ("seed", "data.seed", "data.fold", "data.bag")
