"""A model-labelled set of made-up secrets, and of lookalikes that are none, from a seed.

Each family is a template whose «» marks the secret. Values are drawn at run time, so nothing here
looks like a credential. Some families are ones that no rule finds: they keep the recall honest.
"""

from __future__ import annotations

import base64
import json
import random
import re
import string
import textwrap
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_letters,
    "p": ALNUM + "!#%*+-@^_",
    "U": string.ascii_uppercase + "234567",
    "u": ALNUM + "-_",
}
WORDS = ["amber", "bridge", "candle", "delta", "forest", "garden", "harbor", "island", "meadow"]

# <a36> is 36 bytes of the alphabet "a". These give themselves away, wherever they are.
TOKENS = [
    "AGE-SECRET-KEY-1<U58>", "AKIA<U16>", "ASIA<U16>", "AIza<u35>", "GOCSPX-<u28>", "ya29.<u140>",
    "dop_v1_<h64>", "hvs.<u90>", "tskey-auth-<a12>-<a32>", "ghp_<a36>", "ghs_<a36>",
    "github_pat_<a22>_<a59>", "glpat-<u20>", "npm_<a36>", "pypi-AgEIcHlwaS5vcmc<u150>",
    "rubygems_<h48>", "dckr_pat_<u27>", "sk-ant-api03-<u93>AA", "sk-proj-<u156>", "sk-<a48>",
    "hf_<l34>", "gsk_<a52>", "xoxb-<d12>-<d13>-<a24>", "sk_live_<a99>", "whsec_<a32>",
    "SG.<u22>.<u43>", "shpat_<h32>", "lin_api_<a40>", "<jwt>",
]  # fmt: skip
PLACES = [
    "«»", "export <WORD>=«»", '{"<word>": "«»"}', "<word>: «»", "client = Client('«»')",
    "curl -H 'X-<word>: «»' https://<word>.test/", "12:00:01 INFO retrying with «» in 5 s",
]  # fmt: skip
SECRETS = [
    "«<pem>»",
    '{"private_key": "«<escaped>»\\n"}',
    "aws_secret_access_key = «<b40>»",
    "AccountName=<word>;AccountKey=«<b86>==»;EndpointSuffix=<word>.test",
    "https://hooks.slack.com/services/T<U10>/B<U10>/«<a24>»",
    "DATABASE_URL=postgres://<word>:«<a14>»@db.test:5432/<word>",
    "redis://:«<word><d3>»@cache.test",
    "curl -H 'Authorization: Bearer «<u40>»'",
    '{"Authorization": "Basic «<basic>»"}',
    "mysql --user=<word> --password=«<p12>»",
    "deploy --token «<h40>» --yes",
    "<WORD>_API_KEY=«<h32>»",
    '<word>_secret = "«<b43>=»"',
    "//npm.test/:_authToken=«<uuid>»",
    '{"clientSecret": "«<u40>»"}',
    "  <word>_token: «<a24>»",
    "DB_PASSWORD=«<p16>»",
    "  password: «<a12>»",
    'password = "«<word>-<word><d4>»"',
    "machine <word>.test login <word> password «<a16>»",
    "<password>«<a16>»</password>",
    "curl -u <word>:«<a16>» https://<word>.test/",
    "mysql -p«<a12>»",
    'passphrase = "«<word> <word> <word> <word>»"',
    "the key is «<h40>»",
]
LOOKALIKES = [
    "TOKEN=${<WORD>_TOKEN}", "password: {{ <word>_password }}", "--password=$<WORD>_PASSWORD",
    "token: ${{ secrets.<WORD>_TOKEN }}", "--password=<your-<word>>", "--password=PASSWORD",
    "https://<word>:${PASSWORD}@<word>.test/", "postgres://user:password@localhost/<word>",
    "https://<word>.test:8443/<word>@<h8>", "git@<word>.test:<word>/<word>.git",
    "Authorization: Bearer $TOKEN", "Authorization: Bearer YOUR_ACCESS_TOKEN",
    "ghp_" + "x" * 36, "AKIA<U9>EXAMPLE", "API_KEY=your_api_key_goes_here", "password=********",
    'password = os.environ["<WORD>_PASSWORD"]', "password = get_<word>_password(user)",
    "token = self.<word>_<word>.next_token", "secret_key = settings.<WORD>_SECRET_KEY",
    "const apiKey = process.env.<WORD>_API_KEY;", "password: Optional[str] = None",
    "token = base64.urlsafe_b64encode(<word>)", "ssl_key: /etc/ssl/private/<word>-2024.key",
    "Password: ", "PASSWORD_MIN_LENGTH=12", "commit <h40>", '"integrity": "sha512-<b86>=="',
    "id: <uuid>", "image: <word>@sha256:<h64>", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5<b48> <word>",
    "<certificate>", 'if line == "-----BEGIN RSA PRIVATE' + ' KEY-----":', "pk_live_<a24>",
    "task-<a48>", "npm_config_<word>_<word>=true", "data:image/png;base64,<b400>",
    "cache_key = '<h32>'", "public_key: <b43>=", '"next_page_token": "<u32>"',
]  # fmt: skip


def pem(rng: random.Random, label: str) -> str:
    body = textwrap.fill(base64.b64encode(rng.randbytes(rng.choice([48, 121, 1190]))).decode(), 64)
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----"


def jwt(rng: random.Random) -> str:
    claims = {"sub": rng.choice(WORDS), "exp": rng.randrange(2**31)}
    parts = [b'{"alg":"HS256"}', json.dumps(claims).encode(), rng.randbytes(32)]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def fill(rng: random.Random, template: str) -> str:
    label = rng.choice(["", "RSA ", "EC ", "OPENSSH "]) + "PRIVATE KEY"
    makers: dict[str, Callable[[], str]] = {
        "word": lambda: rng.choice(WORDS),
        "WORD": lambda: rng.choice(WORDS).upper(),
        "uuid": lambda: str(uuid.UUID(bytes=rng.randbytes(16))),
        "basic": lambda: base64.b64encode(fill(rng, "<word>:<a12>").encode()).decode(),
        "jwt": lambda: jwt(rng),
        "pem": lambda: pem(rng, label),
        "escaped": lambda: pem(rng, label).replace("\n", "\\n"),
        "certificate": lambda: pem(rng, "CERTIFICATE"),
    }

    def draw(mark: re.Match[str]) -> str:
        if mark[2]:
            return "".join(rng.choices(ALPHABETS[mark[1]], k=int(mark[2])))
        return makers[mark[1]]() if mark[1] in makers else mark[0]

    return re.sub(r"<([a-zA-Z]+)(\d*)>", draw, template)


@dataclass(frozen=True)
class Case:
    family: str
    text: str
    secret: range | None


def cases(seed: int, each: int) -> list[Case]:
    rng = random.Random(seed)
    made = []
    for family in (TOKENS + SECRETS + LOOKALIKES) * each:
        place = rng.choice(PLACES).replace("«", "«" + family) if family in TOKENS else family
        text = fill(rng, place)
        secret = range(text.index("«"), text.index("»") - 1) if "«" in text else None
        made.append(Case(family, re.sub("[«»]", "", text) + "\n", secret))
    return made


def write(folder: Path, made: list[Case]) -> None:
    folder.mkdir()
    for number, case in enumerate(made):
        (folder / str(number)).write_text(case.text)


@dataclass
class Score:
    found: int = 0
    missed: Counter[str] = field(default_factory=Counter)
    false: Counter[str] = field(default_factory=Counter)

    @property
    def precision(self) -> float:
        return self.found / (self.found + self.false.total())

    @property
    def recall(self) -> float:
        return self.found / (self.found + self.missed.total())


def score(made: list[Case], findings: Iterable[dict[str, str]]) -> Score:
    """A secret is found only if one finding covers all of it. One that touches none is false."""
    result, covered = Score(), set()
    for finding in findings:
        number, start = int(Path(finding["path"]).name), int(finding.get("offset", 0))
        case, end = made[number], start + int(finding["size"])
        if not case.secret or end <= case.secret.start or start >= case.secret.stop:
            result.false[case.family] += 1
        elif start <= case.secret.start and end >= case.secret.stop:
            covered.add(number)
    result.found = len(covered)
    result.missed.update(c.family for n, c in enumerate(made) if c.secret and n not in covered)
    return result
