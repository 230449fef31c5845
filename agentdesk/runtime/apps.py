from importlib import import_module

from django.apps import AppConfig


class RuntimeConfig(AppConfig):
    name = "agentdesk.runtime"

    def ready(self) -> None:
        for module in ("tasks", "outbox"):  # they connect the signals that queue work and notices
            import_module(f"agentdesk.runtime.{module}")
