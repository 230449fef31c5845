"""Settings with an agent for every provider, streamed and not."""

PROVIDERS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
AGENTS = [f"{provider}{way}" for provider in PROVIDERS for way in ("", "-streamed")]
_ODD_TOOL = """
[tools."math.add"]
risk = "L1"
url = "$outside/tools/add"
parameters."$schema" = "http://json-schema.org/draft-07/schema#"
parameters.oneOf = [{ required = ["a"], properties.a.type = "array" }, { required = ["b"] }]
"""


def _tables(name):
    provider = name.removesuffix("-streamed")
    return f"""
[models.{name}]
provider = "{provider}"
model = "m"
base_url = "$outside{"/v1" if "openai" in name else ""}"
stream = {str(name != provider).lower()}
input_price = 2
output_price = 10
[agents.{name}]
model = "{name}"
system = "Be brief."
tools = ["*"]
[agents.{name}-forced]
model = "{name}"
tools = ["math.add"]
tool_choice = "math.add"
answer_schema = {{ type = "object", required = ["sum"], properties.sum.type = "integer" }}
"""


TABLES = _ODD_TOOL + "".join(map(_tables, AGENTS))
