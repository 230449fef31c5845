"""The prompt, the model and the tools that two runs had. Only what both record is compared."""

from dataclasses import dataclass

from traces import payloads
from traces.recording import Recording
from traces.steps import ModelTurn
from traces.vocabulary import LOOP_MODES, Mode

_Facts = dict[str, str]


@dataclass(frozen=True)
class Part:
    """One of the three, as facts by name. A side is None if its run does not record it."""

    name: str
    old: _Facts | None
    new: _Facts | None

    @property
    def is_known(self) -> bool:
        return self.old is not None and self.new is not None

    @property
    def changed(self) -> list[str]:
        if self.old is None or self.new is None:
            return []
        return [key for key in self.old | self.new if self.old.get(key) != self.new.get(key)]

    @property
    def differs(self) -> bool:
        return bool(self.changed)

    @property
    def summary(self) -> str:
        old, new = self.old or {}, self.new or {}
        if self.name == "prompt":
            return "another prompt"
        if self.name == "model":
            return f"another model: {', '.join(f'{k} {old[k]} → {new[k]}' for k in self.changed)}"
        return f"other tools: {', '.join(f'{key} {self.fate_of(key)}' for key in self.changed)}"

    def fate_of(self, key: str) -> str:
        old, new = self.old or {}, self.new or {}
        return "added" if key not in old else "removed" if key not in new else "changed"


def compare(old: Recording, new: Recording) -> list[Part]:
    """A recorded replay asks no model, so it has none of the three."""
    if Mode.RECORDED in (old.first_mode, new.first_mode):
        return []
    before, after = _model(old), _model(new)
    if before and after:  # A fact that only one of them records is no difference.
        shared = [key for key in before if key in after]
        before, after = ({key: side[key] for key in shared} for side in (before, after))
    return [
        Part("prompt", _prompt(old), _prompt(new)),
        Part("model", before or None, after or None),
        Part("tools", _tools(old), _tools(new)),
    ]


def _prompt(run: Recording) -> _Facts | None:
    return {"text": run.system} if _records(run, bool(run.system)) else None


def _tools(run: Recording) -> _Facts | None:
    declared = {}
    for tool in run.tools:
        schema = payloads.dumps(payloads.ordered(tool.parameters), indent=2)
        declared[tool.name] = f"{tool.description}\n{schema}"
    return declared if _records(run, bool(declared)) else None


def _records(run: Recording, has_some: bool) -> bool:
    """An import may simply lack what its model had, and the desk never sees an outside agent's."""
    return run.first_mode in LOOP_MODES or (has_some and run.first_mode != Mode.EXTERNAL)


def _model(run: Recording) -> _Facts:
    """A name in the settings may have meant another model at the time, so the turns are read."""
    turns = [turn for at, turn in run.contents(ModelTurn).items() if at > run.inherited]
    wires, is_ours = [turn.wire for turn in turns if turn.wire], run.first_mode in LOOP_MODES
    answered = [turn.model for turn in turns if turn.model] or ([] if is_ours else [run.model])
    facts = {
        "name in the settings": [run.model] if is_ours else [],
        "provider": [wire.provider for wire in wires],
        "asked for": [wire.model for wire in wires],
        "options": [payloads.dumps(payloads.ordered(wire.options)) for wire in wires],
        "answered as": answered,
    }
    return {key: ", ".join(dict.fromkeys(values)) for key, values in facts.items() if any(values)}
