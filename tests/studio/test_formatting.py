import ast
import re
from itertools import pairwise
from pathlib import Path

import pytest

from polypstudio.formatting import counted, minutes

ROOT = Path(__file__).parents[2]
NOUNS = (
    "frames|stills|masks|images|pictures|pages|files|folders|recordings|videos|lesions|findings|"
    "polyps|procedures|patients|readers|rows|columns|boxes|objects|labels|areas|layouts|steps|"
    "sets|clips|reports|models|clicks|changes|errors|problems|processes|stretches|minutes|items"
)
PLURAL = re.compile(rf"( (?!of |the |is |has |its |and )[a-z-]+){{0,2}} ({NOUNS})\b")
VERB = re.compile(r" (are|were|have|differ|need|do|is|was|has|differs|needs|does) (?!outside)")
NOT_A_COUNT = re.compile(r"[A-Z_]{4,}|(name|key|kind|option|text|path)\b|:\.\df|!r")
"""A constant, a word or a fraction."""


def disagreements(source):
    """Where an f-string's noun or verb would be wrong for some count."""
    for node in ast.walk(ast.parse(source)):
        parts = node.values if isinstance(node, ast.JoinedStr) else []
        for value, after in pairwise(parts):
            if isinstance(value, ast.FormattedValue) and isinstance(after, ast.Constant):
                code = ast.unparse(value)
                if code.startswith("{counted("):
                    wrong = VERB.match(after.value)
                else:
                    wrong = not NOT_A_COUNT.search(code) and PLURAL.match(after.value)
                if wrong and "over the limit" not in after.value:
                    yield f"{value.lineno}: {code}{wrong[0]}"


def test_only_one_is_singular():
    assert [counted(n, "frame") for n in (0, 1, 1200)] == ["0 frames", "1 frame", "1,200 frames"]
    assert [counted(2, noun) for noun in ("box", "stretch", "study", "day")] == [
        "2 boxes",
        "2 stretches",
        "2 studies",
        "2 days",
    ]
    assert [minutes(s) for s in (5, 130, 7200)] == ["1 minute", "2 minutes", "2.0 hours"]


@pytest.mark.parametrize(
    ("text", "is_wrong"),
    [
        ("{count} frames", True),
        ("{len(rows):,} more checked masks", True),
        ("{counted(count, 'mask')} are unchecked", True),
        ("{counted(count, 'mask')} left out", False),
        ("{MAX_FRAMES:,} frames", False),
        ("{rate:.1f} frames a second", False),
    ],
)
def test_a_count_that_disagrees_with_its_noun_or_verb_is_found(text, is_wrong):
    assert bool([*disagreements(f'f"{text}"')]) == is_wrong


def test_no_message_can_say_1_frames():
    found = [
        f"{path.relative_to(ROOT)}:{fault}"
        for folder in ("polypstudio", "engine")
        for path in (ROOT / folder).rglob("*.py")
        for fault in disagreements(path.read_text("utf-8"))
    ]
    assert not found, "use counted(), with a verb that suits any count:\n" + "\n".join(found)
