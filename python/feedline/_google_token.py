"""A program that prints the access token that google-auth finds, or {} if it finds no credentials.

The engine runs it for its first request to gs://, and again before the token expires.
"""

import json
import os
from datetime import UTC, datetime

SCOPES = ["https://www.googleapis.com/auth/devstorage.read_only"]


def find() -> dict[str, str | int | None]:
    # Credentials that the user has named must work. Any others are optional.
    are_named = bool(os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))
    try:
        import google.auth.exceptions
    except ImportError:
        if are_named:
            raise
        return {}
    try:
        credentials, project = google.auth.default(scopes=SCOPES)
    except google.auth.exceptions.DefaultCredentialsError:
        if are_named:
            raise
        return {}

    from google.auth.transport.requests import Request

    credentials.refresh(Request())
    expiry = credentials.expiry and credentials.expiry.replace(tzinfo=UTC)
    return {
        "access_token": credentials.token,
        "expires_in": expiry and int((expiry - datetime.now(UTC)).total_seconds()),
        "project": credentials.quota_project_id or project,
    }


if __name__ == "__main__":
    try:
        print(json.dumps(find()))
    except ImportError as error:
        print(json.dumps({"error": f"{error}; pip install 'google-auth[requests]'"}))
    except Exception as error:
        # Any further arguments of the exception may quote the file of credentials.
        print(
            json.dumps({"error": f"{type(error).__name__}: {error.args[0] if error.args else ''}"})
        )
