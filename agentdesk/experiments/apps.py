from importlib import import_module

from django.apps import AppConfig


class ExperimentsConfig(AppConfig):
    name = "agentdesk.experiments"

    def ready(self) -> None:
        """Importing this connects the signal that erases a run's cases along with the run."""
        import_module("agentdesk.experiments.suites")
