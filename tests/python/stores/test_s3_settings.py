"""Profiles, endpoints and keys are resolved as botocore resolves them.

Both clients are given the same files and variables, and must send the same request. Feedline's goes
to a proxy on loopback, whatever host it names. botocore's is never sent.
"""

import json
import os
import random
import re

import botocore.exceptions
import botocore.loaders
import botocore.session
import pytest

import feedline as fl
from support.servers import Proxy

LOADER = botocore.loaders.create_loader()  # It keeps the description of S3, which is slow to read.


class NotSentError(Exception):
    pass


def describe(url, headers):
    key, region = re.search(r"Credential=(.*?)/\d{8}/(.*?)/", headers["authorization"]).groups()
    return {"url": url, "key": key, "region": region, "token": headers.get("x-amz-security-token")}


def ask_botocore(bucket, profile=None):
    def intercept(request, **details):
        raise NotSentError(request)

    session = botocore.session.Session(profile=profile)
    session.register_component("data_loader", LOADER)
    client = session.create_client("s3")
    client.meta.events.register("before-send", intercept)
    with pytest.raises(NotSentError) as raised:
        client.get_object(Bucket=bucket, Key="k")
    (request,) = raised.value.args
    headers = {name.lower(): os.fsdecode(value) for name, value in request.headers.items()}
    return describe(request.url, headers)


@pytest.fixture
def ask_feedline(monkeypatch):
    def ask(bucket, **options):
        urls = fl.from_sequence([f"s3://{bucket}/k"], columns=["url"])
        urls.transform("url", fl.Download(storage=fl.Storage(retries=0, **options)))[0]
        request = server.requests.pop()
        return describe(request.path, {name.lower(): v for name, v in request.headers.items()})

    with Proxy() as server:
        server.behave = lambda request: request.answer(200, b"x")
        for name in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        for name in "http_proxy", "https_proxy":
            monkeypatch.setenv(name, server.url)
        yield ask


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the two files where both clients look for them."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FOLDER", "aws")
    monkeypatch.setenv("AWS_CONFIG_FILE", "~/.${FOLDER}/config")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    (tmp_path / ".aws").mkdir()

    def write(config, credentials=""):
        (tmp_path / ".aws/config").write_bytes(config.encode())
        (tmp_path / ".aws/credentials").write_bytes(credentials.encode())

    return write


class Author:
    """Writes random settings in all the ways that people do. Every value is unique."""

    def __init__(self, seed):
        self.dice, self.values = random.Random(seed), 0

    def word(self):
        self.values += 1
        return f"v{self.values}"

    def some(self, settings, share=0.5):
        return {name: value for name, value in settings.items() if self.dice.random() < share}

    def endpoint(self):
        forms = ["{}.localhost", "{}.localhost:81/", "localhost/{}", "127.0.0.1:81/{}"]
        return "http://" + self.dice.choice(forms).format(self.word())

    def keys(self, share):
        keys = {"aws_access_key_id": self.word(), "aws_secret_access_key": "s"}
        tokens = {"aws_session_token": self.word() + "#;=", "aws_security_token": self.word()}
        return keys | self.some(tokens, 0.3) if self.dice.random() < share else {}

    def profile(self, share):
        printed = json.dumps({"Version": 1, "AccessKeyId": self.word(), "SecretAccessKey": "s"})
        settings = {
            "region": self.word(),
            "services": self.dice.choice(["local", "my cloud"]),
            "s3": {"addressing_style": self.dice.choice(["auto", "path", "virtual"])},
            "sts": {"endpoint_url": self.endpoint(), "region": self.word()},
            "credential_process": "echo" + self.dice.choice([" ", "\n      "]) + f"'{printed}'",
        }
        endpoint = self.some({"endpoint_url": self.endpoint()}, 1.7 * share)
        return self.some(settings, share) | endpoint | self.keys(0.6)

    def services(self):
        settings = {name: {"endpoint_url": self.endpoint()} for name in ("s3", "s3_control")}
        return self.some(settings, 0.6) | {"sts": {"endpoint_url": self.endpoint()}}

    def shuffled(self, mapping):
        return self.dice.sample(list(mapping.items()), len(mapping))

    def file(self, sections):
        pick, lines = self.dice.choice, []
        for heading, settings in self.shuffled(sections):
            lines.append(f"[{heading}]" + pick(["", " ", " # a comment"]))
            indent = pick(["", "", "  ", "\t"])
            for name, value in self.shuffled(settings):
                lines += pick([[], [], [""], ["# region = no"], ["   ; endpoint_url = no"]])
                start = indent + pick([name, name, name.upper()]) + pick([" = ", "=", ": "])
                if isinstance(value, dict):
                    lines += [start, *(f"    {key} = {text}" for key, text in value.items())]
                else:
                    lines.append(start + value + pick(["", " "]))
        return "\n".join(lines).replace("\n", pick(["\n", "\r\n"]))

    def config(self):
        headings = ["default", "profile default", "profile work", "work", 'profile "my team"']
        sections = self.some({heading: self.profile(0.5) for heading in headings}, 0.7)
        sections |= {"services local": self.services(), "services 'my cloud'": self.services()}
        sections |= self.some({"DEFAULT": {"region": self.word()}}, 0.2)
        return self.file(sections | {"sso-session work": {"endpoint_url": self.endpoint()}})

    def credentials(self):
        headings = ["default", "work", "profile work", "my team"]
        return self.file(self.some({heading: self.profile(0.15) for heading in headings}, 0.7))

    def variables(self):
        variables = {name: self.endpoint() for name in ("ENDPOINT_URL", "ENDPOINT_URL_S3")}
        variables |= {name: self.dice.choice(NAMES) for name in ("PROFILE", "DEFAULT_PROFILE")}
        variables |= {"DEFAULT_REGION": self.word(), "ENDPOINT_URL_STS": self.endpoint()}
        keys = {name.upper(): value for name, value in self.keys(0.25).items()}
        return {f"AWS_{name}": value for name, value in self.some(variables, 0.2).items()} | keys


NAMES = ["default", "work", "my team"]


def test_random_settings_give_botocores_request(write, ask_feedline, monkeypatch):
    compared = 0
    for seed in range(80):
        author = Author(seed)
        files, variables = (author.config(), author.credentials()), author.variables()
        profile = author.dice.choice([None, None, None, *NAMES])
        bucket = author.dice.choice(["data", "data", "my.data", "Old_Data", "ab"])
        write(*files)
        with monkeypatch.context() as environment:
            for name, value in variables.items():
                environment.setenv(name, value)
            try:
                expected = ask_botocore(bucket, profile)
            except (botocore.exceptions.NoCredentialsError, botocore.exceptions.ProfileNotFound):
                continue
            # botocore puts a bucket with a dot even before an IP address, which cannot work.
            expected["url"] = re.sub(r"(my\.data)\.(127.*)/k", r"\2/\1/k", expected["url"])
            if expected["url"].startswith("http://"):  # The rest are for AWS itself.
                found = ask_feedline(bucket, profile=profile)
                assert found == expected, (seed, profile, variables, *files)
                compared += 1
    assert compared > 50


KEYS = "aws_access_key_id = key\naws_secret_access_key = hunter2\n"
USUAL = f"{KEYS}endpoint_url = http://localhost\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("services = gone", r"uses the section \[services gone\], which the config file lacks"),
        ("aws_session_token hunter2", r"\.aws/config: line 5 is neither a \[heading\] nor a"),
        ("\r\n[profile other\r\nregion = x", "line 6 is neither"),
        ("endpoint_url = http://hunter2.localhost", "line 5 gives a setting a second value"),
        ("s3 =\n  hunter2", "line 5 has a nested setting without"),
        ("s3 =\n  addressing_style = host", "must be auto, path or virtual, not host"),
        ("region = x\n  token = hunter2", "region has several lines; in a profile, do not indent"),
    ],
)
def test_a_profile_that_botocore_refuses_sends_nothing(settings, message, write, ask_feedline):
    write(f"[default]\n{USUAL}{settings}\n")
    with pytest.raises(botocore.exceptions.BotoCoreError):
        ask_botocore("data")
    with pytest.raises(ValueError, match=message) as raised:
        ask_feedline("data")
    assert "hunter2" not in str(raised.value)
    if "do not indent" in message:
        write(f"[default]\n{USUAL}{settings.replace('  ', '')}\n")
        assert ask_feedline("data")["region"] == "x"


def test_a_missing_profile_is_refused_although_the_environment_has_keys(ask_feedline, monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE":
        monkeypatch.setenv(name, "gone")
    with pytest.raises(botocore.exceptions.ProfileNotFound):
        ask_botocore("data")
    with pytest.raises(ValueError, match='no AWS profile "gone"'):
        ask_feedline("data", endpoint="http://localhost")


@pytest.mark.parametrize(
    "files",
    [
        (f"[work]\n{USUAL}",),
        ("", f"[profile work]\n{USUAL}"),
        (f"\ufeff[profile work]\n{USUAL}[profile work]\n{KEYS}",),
        (f"stray words\n[profile other]\nmore of them\n[profile work]\n{USUAL}",),
    ],
)
def test_harmless_mistakes_that_botocore_refuses_are_accepted(files, write, ask_feedline):
    write(*files)
    found = ask_feedline("data", profile="work")
    assert (found["url"], found["key"]) == ("http://localhost/data/k", "key")


def test_options_come_before_the_environment_and_the_profile(write, ask_feedline, monkeypatch):
    write(f"[default]\n{USUAL}region = a\ns3 =\n  addressing_style = virtual\n")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "b")
    monkeypatch.setenv("AWS_REGION", "c")
    assert ask_feedline("data")["region"] == "c"
    assert ask_feedline("data", region="d")["region"] == "d"
    assert ask_feedline("data", addressing="path")["url"] == "http://localhost/data/k"
    write(f"[default]\n{USUAL}s3 =\n  addressing_style = path\n")
    found = ask_feedline("data", addressing="virtual", endpoint="http://S3.localhost:80/")
    assert found["url"] == "http://data.s3.localhost/k"
