"""Serves a folder from every emulator, for the benchmarks: python -m support.emulators FOLDER.

It prints the servers' ports, and reads the URL at which clients reach the Hub's large files. Then,
for each line that it is given, it prints what the Hub has counted since the line before.
"""

import json
import sys
from pathlib import Path

from support.emulators.gcs import Gcs
from support.emulators.hub import Hub
from support.emulators.server import files_in

files = files_in(Path(sys.argv[1]))
with Gcs(files) as gcs, Hub(files) as hub:
    print(gcs.server_port, hub.server_port, hub.content.server_port, flush=True)
    hub.content.public_url = input()
    for _ in sys.stdin:
        resolves = hub.resolves()
        counts = {
            "most_resolves_of_a_file": max(resolves[name] for name in files),
            "resolves": resolves.total(),
            "api_calls": len(hub.requests) - resolves.total(),
            "reads": len(hub.content.requests),
            "refused": hub.limited,
        }
        print(json.dumps(counts), flush=True)
        hub.requests, hub.content.requests, hub.limited = [], [], 0
