"""The base of every form, and fields that leave text as it was typed.

A form only reads what was sent. The action that it feeds decides what is allowed, as it does for
the API and the commands.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from django import forms

from agentdesk.web.pages import PageRequest
from traces.refusals import Invalid, Refusal


class Form(forms.Form):
    request: PageRequest
    refusal: Refusal | None = None

    @classmethod
    def of(cls, request: PageRequest) -> Self:
        """The form is bound if the request is a POST."""
        form = cls(request.POST, request.FILES) if request.method == "POST" else cls()
        form.request = request
        return form

    @property
    def error(self) -> Refusal | None:
        """The first fault in the form, or else the refusal of its action."""
        return next((Invalid(faults[0]) for faults in self.errors.values()), self.refusal)

    def cleaned(self) -> dict[str, Any]:
        """Returns the cleaned data, or raises the form's error."""
        if error := self.error:
            raise error
        return self.cleaned_data

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A refusal ends the block and becomes the form's error, for the page to show."""
        try:
            yield
        except Refusal as refusal:
            self.refusal = refusal


class Text(forms.CharField):
    """Unlike Django's CharField, this one keeps outer whitespace and accepts NUL."""

    def __init__(self, *, strip: bool = False, empty_value: str | None = "") -> None:
        super().__init__(required=False, strip=strip, empty_value=empty_value)
        self.validators = []


class Lines(Text):
    """The text of a textarea, with plain newlines."""

    def clean(self, value: str | None) -> str:
        return as_typed(super().clean(value))


class Choice(forms.TypedChoiceField):
    def __init__(self, options: Iterable[str], fault: str, *, required: bool = True) -> None:
        by_name = {str(option): option for option in options}
        super().__init__(
            choices=by_name,
            coerce=by_name.get,
            required=required,
            empty_value=None,
            error_messages={"required": fault, "invalid_choice": fault},
        )


class Number(forms.Field):
    """A count or a position. Any other text reads as the field's `initial`."""

    def clean(self, value: str | None) -> Any:
        return int(value) if value and value.isdecimal() and len(value) < 10 else self.initial


class Flag(forms.Field):
    """Whether a button was pressed or a box ticked, whatever value it sends."""

    def clean(self, value: str | None) -> bool:
        return value is not None


class Many(forms.Field):
    widget = forms.MultipleHiddenInput

    def clean(self, value: list[Any]) -> list[Any]:
        return value


def as_typed(posted: str) -> str:
    """A browser posts each line break as CRLF, though what was typed is a plain newline."""
    return posted.replace("\r\n", "\n")
