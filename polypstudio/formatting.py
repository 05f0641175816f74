"""Wording that the window and reports share."""

from collections.abc import Sequence

from polypengine.wording import counted as counted

_LONGEST_LIST = 12
RESEARCH_NOTICE = "For research use. Not a medical device, and not for diagnosis."


def clock(seconds: float, decimals: int = 0) -> str:
    minutes, rest = divmod(round(seconds, decimals), 60)
    return f"{int(minutes)}:{rest:0{decimals + 3 if decimals else 2}.{decimals}f}"


def minutes(seconds: float) -> str:
    """A rough length of time."""
    count = max(1, round(seconds / 60))
    return f"{count / 60:.1f} hours" if count >= 90 else counted(count, "minute")


def listed(texts: Sequence[str], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = len(texts) - _LONGEST_LIST
    return separator.join(texts[:_LONGEST_LIST]) + (f" and {more:,} more" if more > 0 else "")
