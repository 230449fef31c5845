"""One small tool call, to learn whether a model's settings work."""

import re

from agentdesk import providers
from agentdesk.config import Model
from agentdesk.providers.errors import ModelError, Trouble
from traces.formats import flaws
from traces.formats.exchanges import arguments_of
from traces.messages import Conversation, Declaration, Reply, UserMessage

_PATIENCE_S = 60
_ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
_TOOL = Declaration("look_up_order", "Look up an order by its number.", _ORDER)
_ASKED = Conversation("Use your tools.", (_TOOL,), (UserMessage("Look up order A123."),))
_NO_SUCH_MODEL = r"\bmodels?\b.*(not found|not exist)|(unknown|valid|such) model|model:"
_TOOL_SUPPORT = (
    "Choose a model that can call tools, and have its server parse them: --jinja for llama.cpp, "
    "or --enable-auto-tool-choice and --tool-call-parser for vLLM."
)


def fault_of(model: Model) -> str:
    """What is wrong, in words that say which setting to look at; or "" if the call was made."""
    hurried = model.model_copy(update={"timeout_s": min(model.patience_s, _PATIENCE_S)})
    try:
        return _of_reply(model, providers.complete(hurried, _ASKED, lambda _: None))
    except ModelError as error:
        return f"{_of_error(model, error)} {error}"


def _of_reply(model: Model, reply: Reply) -> str:
    if reply.flaw == flaws.CALL_AS_TEXT:
        return f"It wrote the tool call as text. {_TOOL_SUPPORT}"
    if reply.flaw and re.search("not one of|endpoint", reply.flaw.message):
        return f"Its address answers, but not as a model. {_check_address(model)}"
    if reply.flaw:
        return f"It answers, but its reply could not be used. {reply.flaw.message}"
    if not reply.turn.calls:
        return f"It answered without calling the tool. {_TOOL_SUPPORT}"
    if not any(each.name == _TOOL.name and arguments_of(each) for each in reply.turn.calls):
        return f"Its tool call names another tool, or cannot be read. {_TOOL_SUPPORT}"
    return ""


def _of_error(model: Model, error: ModelError) -> str:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, str(error), re.I))

    if error.status is None:
        if error.trouble == Trouble.OUTAGE:
            return f"Its address does not answer. {_check_address(model)}"
        return "It has no key."
    if error.status == 429 or says("quota|credit|billing"):
        return "Its account is rate-limited, or out of credit."
    if error.status in (401, 403) or says("api.?key"):
        mend = f"Check {model.key_variable}" if model.key_variable else "Set api_key_env"
        return f"Its key was refused. {mend}."
    if error.status < 500 and says(_NO_SUCH_MODEL):
        return f"The provider has no model named {model.model!r}."
    if says(r"\btools?\b|tool.choice|function.call|jinja"):
        return f"It does not take tools. {_TOOL_SUPPORT}"
    if error.status in (404, 405) or 300 <= error.status < 400:
        return f"Its address answers, but has no such route. {_check_address(model)}"
    if error.trouble == Trouble.OUTAGE:
        return "The provider is down, or busy."
    return "The provider refused the request. Check the model's options."


def _check_address(model: Model) -> str:
    if not model.base_url:
        return "Check that this machine can reach the provider."
    ending = "usually ends" if model.provider.startswith("openai") else "does not end"
    return f"Check base_url, which for {model.provider} {ending} in /v1."
