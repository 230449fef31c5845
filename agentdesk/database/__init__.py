"""Django's two database backends, with a line in front of each and a limit on every wait."""
