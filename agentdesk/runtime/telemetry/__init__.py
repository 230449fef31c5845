"""Sending the desk's live runs to an OpenTelemetry collector, as spans in the GenAI conventions."""
