"""Turns what a person typed, pasted or listed in a table into a field's value."""

import re
import unicodedata

from polypengine.errors import UserError
from polypstudio.project.record import LIST, MAX_SIZE_MM, NUMBER, Field, Value

_BOSTON_SEGMENTS, _BOSTON_SEGMENT_TOP = 3, 3
_SYNONYMS = {
    "segment": {
        "cecum": "caecum",
        "ileocecalvalve": "ileocaecal valve",
        "icv": "ileocaecal valve",
        "ti": "terminal ileum",
        "ascendingcolon": "ascending",
        "transversecolon": "transverse",
        "descendingcolon": "descending",
        "sigmoidcolon": "sigmoid",
    },
    "histology": {
        "ta": "tubular adenoma",
        "tva": "tubulovillous adenoma",
        "va": "villous adenoma",
        "hp": "hyperplastic",
        "hyperplasticpolyp": "hyperplastic",
        "ssl": "sessile serrated lesion",
        "ssa": "sessile serrated lesion",
        "ssp": "sessile serrated lesion",
        "ssa/p": "sessile serrated lesion",
        "sessileserratedadenoma": "sessile serrated lesion",
        "sessileserratedpolyp": "sessile serrated lesion",
        "tsa": "traditional serrated adenoma",
    },
    "dysplasia": {
        "lgd": "low grade",
        "low": "low grade",
        "lowgradedysplasia": "low grade",
        "hgd": "high grade",
        "high": "high grade",
        "highgradedysplasia": "high grade",
    },
}


def folded(text: str) -> str:
    """Text without the letter case, spaces, hyphens and underscores that people vary."""
    plain = re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(r"(?<=\w)[-\u2010-\u2015](?=\w)", "", plain)


def parse_value(field: Field, text: str) -> Value:
    """Raises `UserError` if the field cannot hold it. A list takes a value that it lacks."""
    if field.kind == NUMBER:
        parse = {"size_mm": _parse_size, "boston": _parse_boston}.get(field.key, _parse_number)
        return parse(text) if text.strip() else None
    if field.kind == LIST:
        return listed_value(field, text) or " ".join(text.split())
    return text if field.key == "note" else text.strip()


def listed_value(field: Field, text: str) -> str | None:
    """The value of the field's list that the text stands for, if one does."""
    key = folded(text)
    wanted = [key, folded(_SYNONYMS.get(field.key, {}).get(key, ""))]
    if field.key == "paris":  # people leave out the "0-", or type its zero as a letter
        wanted.append("0" + re.sub(r"^(type)?[0o]?|(?<=\+)0", "", key))
    elif field.key in ("nice", "jnet"):
        wanted.append(re.sub(r"^(nice|jnet)?(type)?", "", key))
    if text.strip() in field.choices:
        return text.strip()
    # The program's own values come first, since an older project may hold "Is" as a typed one.
    for values in (field.choices, field.typed):
        for one in filter(None, wanted):
            if match := next((value for value in values if folded(value) == one), None):
                return match
    return None


def _parse_size(text: str) -> float:
    """Millimetres as people type them: ``4``, ``4.5``, ``4,5`` or ``4 mm``."""
    number = re.fullmatch(r"\s*(\d+(?:[.,]\d{1,2})?|[.,]\d{1,2})\s*(?:mm)?\s*", text, re.IGNORECASE)
    size = float(number[1].replace(",", ".")) if number else 0
    if not 0 < size <= MAX_SIZE_MM:
        raise UserError(
            f"{text!r} is not a size: give millimetres, above 0 and up to {MAX_SIZE_MM}"
        )
    return size


def _parse_boston(text: str) -> float:
    """The total, which may be typed as the three segments' scores."""
    parts = [part.strip() for part in re.split(r"[+/-]", re.sub(r"[.,]0+\s*$", "", text))]
    scores = [int(part) for part in parts if re.fullmatch(r"\d", part)]
    is_segments = len(scores) == _BOSTON_SEGMENTS and max(scores) <= _BOSTON_SEGMENT_TOP
    if len(scores) == len(parts) and (len(scores) == 1 or is_segments):
        return float(sum(scores))
    raise UserError(f"{text!r} is not a Boston score: give 0 to 9, or three scores such as 3+2+3")


def _parse_number(text: str) -> float:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise UserError(f"{text!r} could be thousands or decimals: use a point, or no comma")
    if not re.fullmatch(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)", text):
        raise UserError(f"{text!r} is not a number")
    return float(text.replace(",", "."))
