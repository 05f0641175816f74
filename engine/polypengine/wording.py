"""Numbers with their nouns, for messages."""

import re


def counted(count: int, noun: str) -> str:
    """Such as "1 frame", "1,200 frames" or "2 boxes". The noun's plural must be regular."""
    if count != 1:
        noun = re.sub("(?<=[^aeiou])y$", "ie", noun)
        noun += "es" if noun.endswith(("s", "x", "ch", "sh")) else "s"
    return f"{count:,} {noun}"
