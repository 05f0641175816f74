"""Arithmetic on the rectangles that hold lettering."""

from collections.abc import Iterable

from polypengine.media.field_of_view import Box


def area(box: Box) -> int:
    return box.width * box.height


def intersection(one: Box, other: Box) -> Box:
    """It has no width or no height if the two do not meet."""
    x, y = max(one.x, other.x), max(one.y, other.y)
    right = min(one.x + one.width, other.x + other.width)
    bottom = min(one.y + one.height, other.y + other.height)
    return Box(x, y, max(0, right - x), max(0, bottom - y))


def union(one: Box, other: Box) -> Box:
    x, y = min(one.x, other.x), min(one.y, other.y)
    right = max(one.x + one.width, other.x + other.width)
    bottom = max(one.y + one.height, other.y + other.height)
    return Box(x, y, right - x, bottom - y)


def grown(box: Box, across: float, down: float, size: tuple[int, int]) -> Box:
    """With these margins on each side, as far as a frame of that size reaches."""
    x, y = round(across), round(down)
    wider = Box(box.x - x, box.y - y, box.width + 2 * x, box.height + 2 * y)
    return intersection(wider, Box(0, 0, *size))


def lies_in(box: Box, others: Iterable[Box], share: float = 1.0) -> bool:
    """Whether one of ``others`` covers that share of the box."""
    return any(area(intersection(box, other)) >= share * area(box) for other in others)


def merged(boxes: Iterable[Box]) -> list[Box]:
    """Joins boxes that overlap, where the box round both adds little. In reading order."""
    done: list[Box] = []
    for box in sorted(boxes, key=area, reverse=True):
        while other := next((other for other in done if _joins(box, other)), None):
            done.remove(other)
            box = union(box, other)
        done.append(box)
    return sorted(done, key=lambda box: (box.y, box.x))


def _joins(one: Box, other: Box) -> bool:
    shared = area(intersection(one, other))
    return shared > 0 and area(union(one, other)) <= 1.15 * (area(one) + area(other) - shared)
