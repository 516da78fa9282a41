"""What a pytest process is told to do. It travels as JSON in an environment variable."""

from dataclasses import dataclass

VARIABLE = "TOOTHOPS_GPU_CHECK_PLAN"


@dataclass(frozen=True)
class Plan:
    case_seconds: float  # after which one case counts as hung
    wanted: str = ""  # a regular expression, searched for in each case's id
    most: int | None = None  # runs only so many of the wanted cases, evenly spread
    shard: int = 0
    shards: int = 1
    journal: str = ""  # the file that gets a line of JSON for each event
    skip_first: int = 0  # of the shard's cases, which earlier processes have started
