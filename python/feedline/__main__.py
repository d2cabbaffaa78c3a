"""Hands the process over to the `feedline` command, which is a C program inside this package."""

import os
import signal
import sys
from pathlib import Path

from feedline import _native, _storage


def main() -> None:
    program = Path(_native.__file__).parent / "bin" / "feedline"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    if helper := _storage.credential_helper():
        os.environ.setdefault("FEEDLINE_CREDENTIAL_HELPER", helper)
    if helper := _storage.google_token_helper():
        os.environ.setdefault("FEEDLINE_GOOGLE_TOKEN_HELPER", helper)
    os.execv(program, ["feedline", *sys.argv[1:]])


if __name__ == "__main__":
    main()
