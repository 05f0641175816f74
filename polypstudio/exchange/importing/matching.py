"""Matches mask names to frames. One rule serves a whole import, so that none is shifted alone."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from polypengine.masks.names import (
    Numbered,
    Words,
    before_number,
    distinctive_words,
    folded,
    images_named,
    is_ordinary,
    look_up,
    number_by_pattern,
    numbered,
    patterns_of,
    without,
    without_hashes,
    words,
)
from polypengine.media.folder import ImageFolder
from polypengine.media.recording import Recording
from polypstudio.exchange.entries import Entry
from polypstudio.exchange.importing.choices import Answer, ImportChoices, Question, some

_BY_NUMBER = "the number in each name"
_OUR_NUMBER = re.compile(r"[0-9]{6}")
"""`frames`, `segment` and exports name a frame by its position, in six digits."""
_MOST_ANSWERS = 6
_NO_CHOICES = ImportChoices()


@dataclass
class Matching:
    """The frame of each entry, and what must be asked before that can be trusted."""

    rule: str
    frames: list[int | None]
    """For each entry."""
    left_out: set[int] = field(default_factory=set)
    """The places of the entries that are another recording's, or do not fit the user's pattern."""
    question: Question | None = None
    advice: str = ""
    """What might give frames to the entries that have none."""
    note: str = ""
    """What the user should know of a rule that is likely, but that the names do not prove."""
    counted: bool = False
    """Whether the numbers in the names were taken for places in the recording."""

    @property
    def count(self) -> int:
        return sum(index is not None for index in self.frames)


def match(
    entries: Sequence[Entry],
    recording: Recording,
    choices: ImportChoices = _NO_CHOICES,
    own: Sequence[Words] = (),
    source_length: int | None = None,
    others: Collection[Words] = (),
) -> Matching:
    """``own`` are the recording's names, and ``others`` those of the recordings around it.

    ``source_length`` is what one of our exports says the recording's length is.
    """
    count, names = len(recording), without_hashes([entry.name for entry in entries])
    known = bool(entries) and all(entry.frame is not None for entry in entries)
    if known:  # our export, which knows positions
        frames = [
            e.frame if e.frame is not None and 0 <= e.frame < count else None for e in entries
        ]
        by_position = Matching(_position_rule(choices.first_frame or 0), frames)
        if not isinstance(recording, ImageFolder):
            return by_position
        by_name = _by_name(entries, recording)
        counted = all(e.name == f"{e.frame:06d}" for e in entries)
        if source_length == count and counted and by_name.frames != frames:
            return by_position
        complete = by_name.count == len(entries) or source_length not in (None, count)
        return by_name if complete or by_name.count >= by_position.count else by_position
    own = [one for one in own if _is_recognisable(one, names)]
    if isinstance(recording, ImageFolder):
        return _in_folder(entries, names, recording, choices, own)
    return _in_video(names, count, choices, own, others)


def _is_recognisable(own: Words, names: Sequence[str]) -> bool:
    """A recording's name such as "7" or "image1" looks like a frame, unless all names begin so."""
    if not numbered(own).plain:
        return True
    return len(names) > 1 and all(words(name)[: len(own)] == own for name in names)


def _position_rule(first: int) -> str:
    return f"frame number, counting from {first}"


def _by_position(
    numbers: Sequence[int | None], count: int, choices: ImportChoices, *, strays: bool = False
) -> Matching:
    """Asks for the first frame's number where the numbers run past the recording's end.

    Among ``strays``, whose names have no number, a lone one past the end is just one more stray.
    """
    first = choices.first_frame or 0
    frames = [n - first if n is not None and 0 <= n - first < count else None for n in numbers]
    matching = Matching(_position_rule(first), frames, counted=True)
    used = {number for number in numbers if number is not None}
    if choices.first_frame is not None or not used or 0 in used:
        return matching
    low, high = min(used), max(used)
    if high < count:
        if low == 1:
            matching.note = "The masks begin at 1. Frames count from 0, so that is the second one."
        return matching
    likely = 1 if high == count else low if high - low + 1 == count else None
    if likely is None:
        return matching
    text = f"the masks are numbered {low} to {high}, and the frames 0 to {count - 1}"
    if high - 1 in used or not strays:
        answers = [Answer(n, f"the first frame is number {n}") for n in (likely, 0)]
        matching.question = Question("first_frame", text, tuple(answers))
    else:
        matching.advice = f"{text.capitalize()}; --first-frame {likely} counts from {likely}."
    return matching


def _own_number(name: str, own: Sequence[Words]) -> tuple[Numbered, bool]:
    """The name without the recording's own, and whether it had that."""
    parts = words(name)
    for one in own:
        if (rest := without(parts, one)) is not None:
            return numbered(rest), bool(distinctive_words(one))
    return numbered(parts), False


def _numbers_by_pattern(names: Sequence[str], pattern: str) -> tuple[list[int | None], set[int]]:
    numbers = [number_by_pattern(pattern, name) for name in names]
    unfit = {place for place, number in enumerate(numbers) if number is None}
    return numbers, unfit if len(unfit) < len(names) else set()


def _in_video(
    names: Sequence[str],
    count: int,
    choices: ImportChoices,
    own: Sequence[Words],
    others: Collection[Words],
) -> Matching:
    if choices.names:
        numbers, left_out = _numbers_by_pattern(names, choices.names)
        matching = _by_position([n for n in numbers if n is not None], count, choices)
        frames = iter(matching.frames)
        matching.frames = [None if number is None else next(frames) for number in numbers]
        matching.left_out = left_out
        return matching
    parsed = [_own_number(name, own) for name in names]
    shapes = {name.before + name.after for name, _ in parsed if name.number is not None}
    if len(shapes) == 1 and is_ordinary(*shapes):  # all are like "video_5" or "5_final"
        parsed = [(Numbered(name.number, (), ()), is_own) for name, is_own in parsed]
    # Beside a recording called "output", "output_5" is its frame and not this one's.
    for place, (name, is_own) in enumerate(parsed):
        if name.plain and not is_own and (start := before_number(names[place])) in others:
            parsed[place] = name._replace(before=start), False
    left_out = set()
    if any(name.plain and is_own for name, is_own in parsed):
        # Beside names that say that they are this recording's, those that say otherwise are not.
        left_out = {
            place
            for place, (name, is_own) in enumerate(parsed)
            if not is_own and name.number is not None and name.before and not name.after
        }
    numbers = [
        name.number if name.plain and (is_own or not left_out) else None for name, is_own in parsed
    ]
    kept = [place for place in range(len(names)) if place not in left_out]
    strays = any(name.number is None for name, _ in parsed)
    matching = _by_position([numbers[place] for place in kept], count, choices, strays=strays)
    found = dict(zip(kept, matching.frames, strict=True))
    matching.frames, matching.left_out = [found.get(p) for p in range(len(names))], left_out
    if not any(number is not None for number in numbers):
        matching.question = _pattern_question(
            [name for name, (rest, _) in zip(names, parsed, strict=True) if rest.number is not None]
        )
    return matching


def _pattern_question(names: Sequence[str]) -> Question | None:
    fitting = Counter(pattern for name in names[:5000] for pattern in patterns_of(name))
    if not fitting:
        return None
    text = (
        f"names such as {some(names, 2)} do not show that they are this recording's, "
        "or which of their numbers is the frame"
    )
    likely = [pattern for pattern, count in fitting.most_common(_MOST_ANSWERS)]
    likely = [pattern for pattern in likely if fitting[pattern] > 1] or likely
    return Question("names", text, tuple(Answer(p, f"the names are {p}") for p in likely))


def _by_name(entries: Sequence[Entry], recording: ImageFolder) -> Matching:
    """A whole file name comes first, since it tells ``a.png`` from ``a.jpg``."""
    places, names = range(len(recording)), [entry.name for entry in entries]
    files = [recording.file(index).name for index in places]
    by_file = look_up(files, [entry.name + entry.suffix for entry in entries], folded)
    by_stem = images_named([recording.frame_name(index) for index in places], names)
    return Matching("name", [b if a is None else a for a, b in zip(by_file, by_stem, strict=True)])


def _in_folder(
    entries: Sequence[Entry],
    names: Sequence[str],
    recording: ImageFolder,
    choices: ImportChoices,
    own: Sequence[Words],
) -> Matching:
    count = len(recording)
    stems = without_hashes([recording.frame_name(index) for index in range(count)])
    images = [numbered(words(stem)) for stem in stems]
    shapes = {(image.before, image.after) for image in images}
    left_out: set[int] = set()
    if choices.names:
        numbers, left_out = _numbers_by_pattern(names, choices.names)
        parsed = [Numbered(number, (), ()) for number in numbers]
    else:
        parsed = [numbered(words(name)) for name in names]
        for place, name in enumerate(parsed):
            if name[1:] not in shapes and (rest := _own_number(names[place], own)[0]).plain:
                parsed[place] = rest

    # A name that says more than a number, such as another patient's, must match in that too.
    repeats = Counter(images)
    places = {image: i for i, image in enumerate(images) if repeats[image] == 1}
    only = next(iter(shapes)) if len(shapes) == 1 else ((), ())
    keys = [Numbered(name.number, *only) if name.plain else name for name in parsed]
    by_number = Matching(_BY_NUMBER, [None if k.number is None else places.get(k) for k in keys])
    numbers = [key.number if key[1:] == only else None for key in keys]
    by_position = _by_position(numbers, count, choices)
    by_name = _by_name(entries, recording)
    rules = {"name": by_name, "number": by_number, "position": by_position}
    for rule in rules.values():
        rule.left_out = left_out
    if choices.match or choices.first_frame:
        return rules[choices.match or "position"]

    best = by_number if choices.names or by_number.count > by_name.count else by_name
    used, wanted = {n for n in numbers if n is not None}, len(names) - len(left_out)
    ours = all(map(_OUR_NUMBER.fullmatch, names)) and not by_name.count
    by_place = len(used) == count or not best.count or best.frames == by_position.frames
    if best.count < wanted and by_position.question and by_place:
        return by_position
    if by_position.count > best.count:
        from_zero = 0 in used and not best.count
        if choices.first_frame == 0 or by_position.count == count or ours or from_zero:
            return by_position
    else:
        rivalled = by_position.count == best.count and by_position.frames != best.frames
        if not (ours and rivalled) or any(map(_OUR_NUMBER.search, stems)):
            return best
    answers = [Answer("position", "a mask's number is its image's place in the folder, from 0")]
    if best.count:
        answers.insert(0, Answer("number", "a mask's number is the number in its image's name"))
    text = f"it is not clear which images the masks {some(names, 2)} are for"
    best.question = Question("match", text, tuple(answers))
    return best
