"""Recordings' names, which become folder names on any system, and their pseudonyms."""

import hmac
import re
import unicodedata
from collections.abc import Iterable

from polypengine.names import readable_name
from polypstudio.project.store import Project

_LONGEST = 60
_RESERVED = re.compile(
    # Windows's devices, and what an export itself writes beside the recordings' folders.
    r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|images|masks|frame|gt|unfinished|.*\.(csv|json|yaml|h5)",
    re.IGNORECASE,
)


def safe_name(text: str) -> str:
    name = re.sub(
        r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]',
        "_",
        unicodedata.normalize("NFC", readable_name(text)),
    )
    name = name[:_LONGEST].strip(" .") or "recording"
    return f"{name.replace('.', '_')}_" if _RESERVED.fullmatch(name) else name


def unique_name(text: str, taken: Iterable[str]) -> str:
    used = {name.casefold() for name in taken}
    name = base = safe_name(text)
    copy = 1
    while name.casefold() in used:
        copy += 1
        name = f"{base}-{copy}"
    return name


def pseudonym(project: Project, kind: str, text: str) -> str:
    """The same for as long as the project lasts, and not reversible without the project's key."""
    if not text:
        return ""
    key = bytes.fromhex(project.setting("pseudonym_key") or "")
    return f"{kind}-{hmac.digest(key, f'{kind}:{text}'.encode(), 'sha256').hex()[:10]}"
