"""Decides which of a source's categories are polyps, and asks where their names do not say."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from polypengine.errors import UserError
from polypengine.masks.names import folded
from polypengine.masks.regions import DARK, WHITE
from polypstudio.exchange.entries import Content, MaskSource
from polypstudio.exchange.importing.choices import Answer, Question, some
from polypstudio.formatting import counted

_POLYP = (
    r"(polyp|polype|polypen|polipo|poliep|lesion|adenoma|adenomatous|hyperplastic|serrated"
    r"|neoplastic|neoplasia|neoplasm|adenocarcinoma|ssl|ssa|tsa|息肉)s?"
)
_KIND = (
    r"non (neoplastic|adenoma|adenomatous|polypoid|pedunculated)|non(neoplastic|adenoma)"
    r"|sessile|pedunculated|flat|tubular|villous|tubulovillous|traditional|inflammatory|polypoid"
    r"|small|large|diminutive|colon|colonic|colorectal|rectal|benign|malignant"
)
_NOT_POLYP = (
    r"(non|no|not|without) ?(a )?(polyp|lesion)s?|(polyp|lesion) free|background|normal( mucosa)?"
    r"|((polypectomy|biopsy|cold|hot|injection|surgical|polyp) )*"
    r"(snare|forceps|instrument|tool|needle|clip|catheter|cap|net)s?"
    r"|(bubble|stool|artifact|artefact|specularity|reflection|blur|saturation|blood|lumen|text)s?"
    r"|ca?ecum|ileoca?ecal valve|(appendix|appendiceal)( orifice)?|diverticul(um|a|osis)"
    r"|(landmark|fold|ulcer|erosion|angiodysplasia|ha?emorrhoid|scar)s?"
)
_MOST_LISTED = 30


@dataclass(frozen=True)
class Categories:
    """The categories that a source uses, with their numbers of objects, and those of polyps."""

    counts: dict[str, int]
    polyps: frozenset[str]
    background: frozenset[str] = frozenset()
    """Colours that fill an image here, and are the background of others."""
    question: Question | None = None


def is_polyp(name: str) -> bool | None:
    """None where the name does not say."""
    plain = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    text = " ".join(re.findall(r"[^\W\d_]+", plain.casefold()))
    if re.fullmatch(_NOT_POLYP, text):
        return False
    only_known = re.fullmatch(rf"(({_KIND}|{_POLYP}) )+", f"{text} ")
    return True if only_known and re.search(_POLYP, text) else None


def choose_categories(
    source: MaskSource, contents: Collection[Content], stated: Collection[str] | None
) -> Categories:
    """``stated`` are the user's choice, in any letter case."""
    grounds = {name for content in contents for name in content.background}
    filling = {c.objects[0].category for c in contents if len(c.objects) == 1 and not c.background}
    background = frozenset(grounds & filling)
    shown = [content for content in contents if not is_blank(content, background)]
    counts = dict(Counter(one.category for content in shown for one in content.objects))
    if stated is not None:
        known = {folded(name) for name in (*counts, *source.declared)}
        if counts and (unknown := [name for name in stated if folded(name) not in known]):
            raise UserError(f"there is no category {unknown[0]!r}; there are {_listed(counts)}")
        wanted = set(map(folded, stated))
        return Categories(counts, frozenset(n for n in counts if folded(n) in wanted), background)
    if source.coloured:
        polyps, doubt = set(counts) - grounds, _doubt_of_colours(shown, counts, grounds)
    else:
        verdicts = {name: is_polyp(name) for name in counts}
        if len({*counts, *source.declared}) == 1 and None in verdicts.values():
            verdicts = dict.fromkeys(counts, True)  # a file of one category is a file of polyps
            source.notes.append(f"The only category, {some(counts)}, is taken to mean a polyp.")
        polyps = {name for name, verdict in verdicts.items() if verdict}
        doubt = "none is named as a polyp" if counts and not polyps else ""
        doubt = "their names do not say" if None in verdicts.values() else doubt
    question = None
    if doubt:
        kind = "colours" if source.coloured else "categories"
        text = f"which of these {kind} are polyps: {_listed(counts)}? {doubt[0].upper()}{doubt[1:]}"
        answers = (Answer(name, f"{name} is a polyp") for name in list(counts)[:_MOST_LISTED])
        question = Question("categories", text, tuple(answers))
    return Categories(counts, frozenset(polyps), background, question)


def is_blank(content: Content, background: Collection[str]) -> bool:
    """Whether an image is all of the colour that is the other images' background."""
    filled = len(content.objects) == 1 and not content.background
    return filled and content.objects[0].category in background


def _doubt_of_colours(
    contents: Collection[Content], used: Collection[str], grounds: set[str]
) -> str:
    if doubt := next((content.doubt for content in contents if content.doubt), ""):
        return doubt
    if both := sorted(grounds.intersection(used)):
        return f"{both[0]} is a region of some masks and the background of others"
    dim = [name for name in used if name.isdigit() and 2 < int(name) <= DARK]
    return f"{dim[0]} is nearly black, and other masks are white" if dim and WHITE in used else ""


def _listed(counts: dict[str, int]) -> str:
    return some((f"{name} ({counted(n, 'object')})" for name, n in counts.items()), _MOST_LISTED)
