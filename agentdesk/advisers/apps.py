from importlib import import_module

from django.apps import AppConfig


class AdvisersConfig(AppConfig):
    name = "agentdesk.advisers"

    def ready(self) -> None:
        """Importing this connects the signal that asks advisers about each request."""
        import_module("agentdesk.advisers.actions")
