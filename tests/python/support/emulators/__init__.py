"""Small stand-ins on loopback for services that have no packaged emulator.

Each is written from its service's documentation. stores/test_emulators.py reads each with the
service's official client.
"""
