"""Installed as `agentdesk/client.py`, this loads the client from the folder `agentdesk-client`.

Beside the server's package it is never imported, because Python prefers that one's `client/`.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

source = Path(__file__).parents[1] / "agentdesk-client/agentdesk/client/__init__.py"
spec = spec_from_file_location(__name__, source)
sys.modules[__name__] = client = module_from_spec(spec)
spec.loader.exec_module(client)
