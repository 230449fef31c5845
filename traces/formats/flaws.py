"""The ways in which a reply is no answer, and what the model is told when it is asked again."""

from traces.messages import Flaw

ANSWER_AGAIN = "Answer again, with nothing but JSON that fits. Do not repeat a call."
CUT_OFF = Flaw(
    "The reply was cut off at the model's length limit.",
    "Your last reply was cut off, and nothing in it was run. Reply again, more briefly.",
)
WINDOW_FULL = Flaw("The reply was cut off, because the model's window is full.", is_overflow=True)
FILTERED = Flaw("The provider's content filter stopped the reply.")
EMPTY = Flaw("The reply is empty.", "Your last reply was empty. Call a tool, or give your answer.")
ONLY_COMMENTARY = Flaw(
    "The reply holds only commentary, with no call and no final answer.",
    "Go on: make the tool call that you announced, or give your final answer.",
)
CALL_AS_TEXT = Flaw(
    "The reply has a tool call written as text.",
    "You wrote a tool call as text, which runs nothing. If the call is still to be made, make it a "
    "real tool call. Do not repeat one that has its result. Otherwise, answer in plain words.",
)


def garbled(message: str) -> Flaw:
    correction = (
        "Your last reply could not be read, and nothing in it was run. "
        "Reply again, with a well-formed call to one of your tools or with your answer."
    )
    return Flaw(message, correction)
