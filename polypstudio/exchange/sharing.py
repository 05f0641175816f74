"""A record's values as they leave the project, with or without de-identification."""

import re
from collections.abc import Iterable

from polypstudio.project.names import pseudonym
from polypstudio.project.procedures import Procedure
from polypstudio.project.record import (
    BUILT_IN,
    CHOICES,
    LIST,
    REJECTION_REASONS,
    Field,
    Record,
    Value,
    value_text,
)
from polypstudio.project.store import Project

OTHER = "other (typed)"
_LONG_NUMBER = 100_000
"""From this size, a number may be a hospital number or a date."""
_MORE_WORDS = """adenomatous and benign carcinoid carcinoma colon dysplasia fibroid granular
    hamartoma hamartomatous juvenile leiomyoma lipoma lymphoid lst mixed neuroendocrine no non not
    polyp pseudopolyp tumor tumour unknown with without yes"""
_CLINICAL_WORDS = frozenset(
    re.findall(
        r"\w+",
        " ".join(
            [_MORE_WORDS, *REJECTION_REASONS, *(v for values in CHOICES.values() for v in values)]
        ).casefold(),
    )
)


def is_clinical(text: str) -> bool:
    """Whether typed text has only words that the program knows, so that it can hold no name."""
    return set(re.findall(r"\w+", text.casefold())) <= _CLINICAL_WORDS


def typed_values_warning(values: Iterable[str]) -> str:
    """Empty if there are none."""
    text = "These values in records stay as typed; check for names and patients' numbers"
    return _warning(text, values)


def _warning(text: str, values: Iterable[str]) -> str:
    quoted = ", ".join(f'"{value}"' for value in sorted(values))
    return quoted and f"{text}: {quoted}."


class Sharing:
    """Names and records as one output gives them.

    De-identifying turns names into pseudonyms and leaves free text out. A value that was typed
    into a list could be a name too, so it becomes `OTHER` unless all its words are clinical ones.
    """

    def __init__(self, project: Project, deidentify: bool, *, keep_typed: bool = False) -> None:
        """With ``keep_typed``, values typed into the built-in lists stay, with a warning."""
        self._project, self.deidentify, self._keep_typed = project, deidentify, keep_typed
        self.fields = {scope: project.fields(scope) for scope in BUILT_IN}
        self._by_key = {(s, one.key): one for s, own in self.fields.items() for one in own}
        self.kept: set[str] = set()
        """The values so far that stay as they are, and that the program does not know.

        A field's first long number stands for all of them.
        """
        self._replaced: set[str] = set()
        self._with_long_numbers: set[str] = set()

    def name(self, kind: str, text: str) -> str:
        return pseudonym(self._project, kind, text) if self.deidentify else text

    def procedure_name(self, procedure: Procedure) -> str:
        return self.name("procedure", procedure.uuid) if self.deidentify else procedure.name

    def record(self, scope: str, row: Record) -> dict[str, Value]:
        return {one.key: self._value(one, row.value(one.key)) for one in self.fields[scope]}

    def text(self, scope: str, key: str, row: Record) -> str:
        return value_text(self._value(self._by_key[scope, key], row.value(key)))

    def reason(self, text: str) -> str:
        """Why a finding was rejected."""
        return value_text(self._value(Field("reason", "Reason", LIST, REJECTION_REASONS), text))

    def warnings(self) -> list[str]:
        """What the user should know of the values that have been asked for so far."""
        replaced = f'These typed values could be names, and are given as "{OTHER}"'
        lines = typed_values_warning(self.kept), _warning(replaced, self._replaced)
        return [line for line in lines if line]

    def _value(self, field: Field, value: Value) -> Value:
        if not self.deidentify or not value:
            return value
        if not isinstance(value, str):
            if abs(value) >= _LONG_NUMBER and field.label not in self._with_long_numbers:
                self._with_long_numbers.add(field.label)
                self.kept.add(f"{field.label}: {value_text(value)}")
            return value
        if field.kind != LIST:
            return ""
        if field.names:
            return self.name("person", value)
        if self._keep_typed and field.key in CHOICES and value not in field.choices:
            self.kept.add(value)
            return value
        if is_clinical(value):
            return value
        if value in field.choices:
            self.kept.add(value)
            return value
        self._replaced.add(value)
        return OTHER
