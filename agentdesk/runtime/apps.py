from importlib import import_module

from django.apps import AppConfig


class RuntimeConfig(AppConfig):
    name = "agentdesk.runtime"

    def ready(self) -> None:
        """Importing these connects the signals that queue work and notices."""
        for module in ("dispatch.tasks", "outbox"):
            import_module(f"agentdesk.runtime.{module}")
