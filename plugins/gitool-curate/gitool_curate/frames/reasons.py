"""Why a frame is not kept. This imports nothing heavy, so that the command's help can name the reasons."""

from enum import StrEnum


class Reason(StrEnum):
    BLANK = "blank"
    DARK = "dark"
    OVEREXPOSED = "overexposed"
    RED_OUT = "red-out"
    BLURRED = "blurred"
    #: A better frame of the same moment was taken.
    BETWEEN = "between-samples"
    REPEAT = "near-repeat"
    BUDGET = "over-budget"


#: The reasons that a user may switch off.
OPTIONAL = (Reason.DARK, Reason.OVEREXPOSED, Reason.RED_OUT, Reason.BLURRED, Reason.REPEAT)
