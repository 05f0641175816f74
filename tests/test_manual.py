"""The manual's links, commands, keys and names, checked against the program."""

import argparse
import ast
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from PySide6.QtGui import QKeySequence

from polypstudio.cli import main, window

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = {
    path: path.read_text("utf-8")
    for path in (ROOT / "README.md", ROOT / "resources/MODEL_CARD.md", *DOCS.rglob("*.md"))
}
FENCE = re.compile(r"^ *```.*?\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"`([^`]+)`")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def prose(page):
    """The page less its code, with each paragraph on one line."""
    return " ".join(CODE.sub("", FENCE.sub("", PAGES[page])).split())


def in_prose(pattern):
    return [(page, found) for page in PAGES for found in re.findall(pattern, prose(page))]


def code():
    """Each line of a code block and each piece of inline code, with its page."""
    for page, text in PAGES.items():
        lines = [line for block in FENCE.findall(text) for line in block.splitlines()]
        for piece in lines + CODE.findall(FENCE.sub("", text)):
            yield page, " ".join(piece.split(" # ")[0].split())


def report(faults):
    return [f"{page.relative_to(ROOT).as_posix()}: {fault}" for page, fault in faults]


def links():
    """Each link within the repository: its page, its text, its file and its anchor."""
    for page, link in in_prose(r"\]\(([^)\s]+)\)"):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            yield page, link, (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def test_every_link_leads_to_a_file_and_a_heading():
    assert not report(
        (page, link)
        for page, link, file, anchor in links()
        if not file.exists() or (anchor and anchor not in anchors(file))
    )


def test_the_index_lists_every_page_and_every_picture_is_shown():
    index = DOCS / "README.md"
    listed = {file for page, _, file, _ in links() if page == index}
    assert set(DOCS.rglob("*.md")) - listed == {index}
    pictures = {path for path in DOCS.rglob("*") if path.suffix in (".png", ".gif")}
    assert not pictures - {file for _, _, file, _ in links()}


def test_the_pages_that_the_code_names_exist():
    files = [*sources("polypstudio", "engine", "packaging", "tools", "tests"), *ROOT.glob("*.*")]
    files += (ROOT / "polypstudio").rglob("*.sql")
    assert not report(
        (file, name)
        for file in filter(Path.is_file, files)
        for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8"))
        if not (ROOT / name).exists()
    )


def test_the_scripts_and_folders_that_the_manual_names_exist():
    named = []
    for page, piece in code():
        paths = re.findall(r"(?<![\w/])(?:tests|tools|packaging)/[\w/.-]*(?=\s|$)", piece)
        modules = re.findall(r"-m (tests\.[\w.]+)", piece)
        paths += [module.replace(".", "/") + ".py" for module in modules]
        named += [(page, path) for path in paths if not path.endswith("-N")]
    assert named
    assert not report((page, path) for page, path in named if not (ROOT / path).exists())


def test_scores_are_given_only_on_the_results_page():
    scores = in_prose(r"(?<![\w.])\.\d{2,3}\b")
    assert {page for page, _ in scores} == {DOCS / "reference/results.md"}


@pytest.fixture(scope="module")
def parsers():
    """By the words that choose them, such as ("study", "split"). The window's is ()."""
    found = {(): main._window_parser()}
    window.configure(found[()])
    for name, command in main._COMMANDS.items():
        found[name,] = argparse.ArgumentParser()
        command.configure(found[name,])
        for action in found[name,]._actions:
            if isinstance(action, argparse._SubParsersAction):
                found |= {(name, step): parser for step, parser in action.choices.items()}
    return found


def command_faults(text, parsers, *, is_whole):
    """An example must parse. A synopsis or a fragment must have real options and values."""
    words = shlex.split(re.sub(r"[][]", " ", text))
    chosen = next(key for size in (2, 1, 0) if (key := tuple(words[:size])) in parsers)
    parser, rest = parsers[chosen], words[len(chosen) :]
    if not chosen and rest and re.fullmatch("[a-z]+", rest[0]):
        yield "no such command"
    options = parser._option_string_actions
    for flag, value in zip(rest, [*rest[1:], ""], strict=False):
        if FLAG.fullmatch(flag):
            if flag not in options:
                yield f"no option {flag}"
            elif (choices := options[flag].choices) and value.islower():
                yield from (f"no value {v}" for v in re.split(r"\\?\|", value) if v not in choices)
    if is_whole and rest and not re.search(r"\b[A-Z]+\b(?![-\w/])|\[|--help", text):
        try:
            parser.parse_args(rest)
        except SystemExit:
            yield "it does not parse"


def test_every_command_has_the_options_that_it_is_shown_with(parsers):
    shown, faults = set(), []
    blocks = {page: " ".join(" ".join(FENCE.findall(text)).split()) for page, text in PAGES.items()}
    for page, piece in code():
        full = re.search(r"(?:^polypstudio|-m polypstudio|^python run\.py(?! test)) (.+)", piece)
        if full or (piece.split(" ")[0] in main._COMMANDS and FLAG.search(piece)):
            text = full[1] if full else piece
            shown.add(text.split()[0])
            is_whole = bool(full) and (piece in blocks[page] or "/" in text)
            found = command_faults(text, parsers, is_whole=is_whole)
            faults += [(page, f"{piece}: {fault}") for fault in found]
    assert not report(faults)
    assert shown >= set(main._COMMANDS)


def test_every_option_that_is_named_alone_exists(parsers):
    known = {flag for parser in parsers.values() for flag in parser._option_string_actions}
    known |= set(FLAG.findall((ROOT / "packaging/build.py").read_text("utf-8")))
    assert not report(
        (page, flag)
        for page, piece in code()
        if piece.startswith(("--", "python packaging/build.py"))
        for flag in FLAG.findall(piece)
        if flag not in known
    )


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("exprot study.polyp", "no such command"),
        ("export study.polyp --out set --deid", "no option --deid"),
        ("export PROJECT --format tiff", "no value tiff"),
        ("study split study.polyp --out set", "no option --out"),
        ("export study.polyp --flat", "it does not parse"),
    ],
)
def test_a_wrong_command_is_noticed(parsers, text, fault):
    assert fault in command_faults(text, parsers, is_whole=True)


def menu_items(user):
    """Each item's menu, text and keys, as the manual writes them."""
    entries = {entry.name: entry for entry in user.window.commands.entries}
    for title in user.window.menuBar().actions():
        for action in title.menu().actions():
            if not action.isSeparator():
                entry = entries.get(action.objectName())
                keys = dict.fromkeys(
                    key.toString(QKeySequence.SequenceFormat.PortableText).replace(
                        "Return", "Enter"
                    )
                    for key in action.shortcuts()
                )
                text = (entry.text if entry else action.text()).removesuffix("…")
                yield title.text().replace("&", ""), text, [*keys]


def test_keys_and_menu_items_are_the_windows(user):
    items = list(menu_items(user))
    keys = {key for _, _, own in items for key in own}
    assert not report(one for one in in_prose("<kbd>(.+?)</kbd>") if one[1] not in keys)

    # An item may be named by what comes before its colon or its brackets.
    names = {
        f"{menu} > {name}": own
        for menu, text, own in items
        for name in (text, re.split(r": | \(", text)[0])
    }
    named = in_prose(r"\*\*([^*]+ > [^*]+)\*\*(?: \(<kbd>(.+?)</kbd>\))?")
    assert not report(
        (page, f"{name} {key}")
        for page, (name, key) in named
        if name not in names or (key and key not in names[name])
    )

    rows = [
        f"| {menu} | {text} | {' or '.join(f'<kbd>{key}</kbd>' for key in own)} |"
        for menu, text, own in items
        if own
    ]
    listed = re.findall(r"^\|.*<kbd>.*", PAGES[DOCS / "reference/keys.md"], re.MULTILINE)
    assert set(listed) == set(rows), (
        "keys.md has the rows on the left, and needs those on the right"
    )


def test_words_in_bold_are_the_programs_own():
    texts = {
        re.split(r"…| \(|: ", node.value.replace("&", ""))[0].strip()
        for file in sources("polypstudio", "engine/polypengine/adaptation")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    assert not report(
        (page, bold)
        for page, bold in in_prose(r"\*\*(.+?)\*\*")
        if " > " not in bold and re.split(r"…| \(|: ", bold)[0] not in texts
    )
