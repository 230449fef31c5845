"""The filters and functions that templates call. `templating.py` registers them by name."""
