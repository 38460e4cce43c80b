"""How large a study may be. Each limit is checked before anything of that size is built."""

FILE_BYTES = 64_000_000
VALUES = 2_500_000
ALIASED_VALUES = 100_000
NESTING = 20
AXES = 24
AXIS_LENGTH = 100_000
SETTINGS = 10_000_000
SETTINGS_TIMES_SIGNALS = 50_000_000
ENTRIES = 10_000
CONSTRAINTS = 32
SENSORS = 16
CONTACTS = 64
CONFIGURATIONS = 5_000
TRIALS = 20_000
MODEL_MEGABYTES = 4_000


def require_at_most(count: float, most: int, what: str, remedy: str) -> None:
    if not count <= most:
        figure = f"{count:,.0f}" if count < 1e15 else f"{count:.2g}"
        raise ValueError(f"{figure} {what} is more than the limit of {most:,}. {remedy}")
