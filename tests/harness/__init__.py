"""Real parts for the tests: desks as processes, their servers, and a loopback outside world."""
