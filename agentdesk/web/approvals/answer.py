"""Fills a card's form with a draft, even if the call has changed since the draft was typed."""

from dataclasses import dataclass
from functools import cached_property

from agentdesk.web.approvals.drafts import Draft
from agentdesk.web.approvals.editor import Editor
from approvals.evidence.card import Card

_TEXTS = {"reason": "Your reason", "text": "Your answer"}


@dataclass
class Answer:
    card: Card
    draft: Draft

    @cached_property
    def editor_as_posted(self) -> Editor:
        """The editor starts from the arguments that its page showed, which may be out of date."""
        revisions = self.card.revisions
        seen = list(revisions.values())
        if (digest := self.draft.text("digest")) in revisions:
            seen = seen[: list(revisions).index(digest) + 1]
        editor = Editor.of(self.card.editable, *seen)
        if revealed := self.draft.text("revealed"):
            editor = editor.as_revealed(self.card.editable, revealed)
        return editor.filled(self.draft.texts)

    @cached_property
    def editor(self) -> Editor:
        blank = Editor.of(self.card.editable, *self.card.revisions.values())
        return self.editor_as_posted.carried_to(blank)

    def text(self, name: str, otherwise: str = "") -> str:
        return self.draft.texts.get(name, otherwise) if self._is_same_form else otherwise

    def fixes(self, argument: str) -> bool:
        """Whether the box that fixes this argument in a grant is ticked."""
        seen = list(self.editor_as_posted.original)
        if "uses" not in self.draft.values or argument not in seen:
            return True
        return str(seen.index(argument)) in self.draft.values.get("fixed", ())

    @property
    def has_typing(self) -> bool:
        return self._edits or any(map(self.draft.text, _TEXTS))

    @property
    def left_over(self) -> list[tuple[str, str]]:
        """The labels and texts of typing for which the card no longer has a field."""
        texts = ((label, self.draft.text(name)) for name, label in _TEXTS.items())
        found = [(label, text) for label, text in texts if text and not self._is_same_form]
        if self._edits and not self.card.may_edit:
            editor = self.editor_as_posted
            found += [
                (field.name, field.text if field.retyped else "(left out)")
                for field in editor.fields
                if field.touched
            ]
            if editor.raw_touched:
                found.append(("All arguments as JSON", editor.raw))
        return found

    @property
    def _is_same_form(self) -> bool:
        return self.draft.form == self.card.form

    @property
    def _edits(self) -> bool:
        is_decision = self.draft.form == "decide" and self.card.request is not None
        return is_decision and self.editor_as_posted.touched
