"""The options that decide which frames are kept and how they are written."""

import math
from dataclasses import dataclass

from gitool import InputError, suggest
from gitool_curate.frames.reasons import OPTIONAL, Reason


@dataclass(frozen=True)
class Settings:
    every: float
    budget: int | None
    keep: tuple[Reason, ...]
    redact: bool
    thorough: bool
    png: bool

    def __post_init__(self) -> None:
        if not 0 < self.every < math.inf:
            raise InputError(f"--every is {self.every}. Give a number of seconds above 0.")
        if self.budget is not None and self.budget < 1:
            raise InputError(f"--budget is {self.budget}. Give the most frames to keep from each video, at least 1.")


def kept_reason(name: str) -> Reason:
    if name not in OPTIONAL:
        raise InputError(f"--keep does not take '{name}'. {suggest(name, OPTIONAL)}")
    return Reason(name)
