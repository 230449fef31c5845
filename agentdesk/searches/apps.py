from importlib import import_module

from django.apps import AppConfig


class SearchesConfig(AppConfig):
    name = "agentdesk.searches"

    def ready(self) -> None:
        """Importing this connects the signal that keeps searches working when a run is erased."""
        import_module("agentdesk.searches.actions")
