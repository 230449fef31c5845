from importlib import import_module

from django.apps import AppConfig


class RuntimeConfig(AppConfig):
    name = "agentdesk.runtime"

    def ready(self) -> None:
        import_module("agentdesk.runtime.tasks")  # connects the signal that queues work
