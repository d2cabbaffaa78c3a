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
    if Path(sys.base_prefix, "conda-meta").is_dir():
        # conda's Python finds the environment's FFmpeg and libcurl, and so must the command.
        folders = os.environ.get("LD_LIBRARY_PATH"), f"{sys.base_prefix}/lib"
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    os.execv(program, ["feedline", *sys.argv[1:]])


if __name__ == "__main__":
    main()
