"""A program that prints the credentials that botocore finds, as a credential_process does.

The engine runs it with a profile's name, which may be empty, and again before they expire.
"""

import json
import sys


def find(profile: str) -> dict[str, str | None]:
    import botocore.session

    credentials = botocore.session.Session(profile=profile or None).get_credentials()
    if credentials is None:
        return {}
    keys = credentials.get_frozen_credentials()
    expiry = getattr(credentials, "_expiry_time", None)
    return {
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        "Expiration": expiry and expiry.isoformat(),
    }


if __name__ == "__main__":
    try:
        print(json.dumps(find(sys.argv[1])))
    except Exception as error:
        print(json.dumps({"Error": f"{type(error).__name__}: {error}"}))
