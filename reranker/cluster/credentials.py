"""How to sign a request, from the URL or the environment."""

import base64
import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

from reranker.cluster.address import Address
from reranker.errors import InputError

# Takes a request's method, URL and body, and gives the headers to add. Unlike a tuple or a
# dictionary, a function shows no secret when a client is printed.
Signer: TypeAlias = Callable[[str, str, bytes | None], dict[str, str]]

_METHODS = ("RERANKER_API_KEY", "RERANKER_USERNAME", "RERANKER_AWS_SERVICE")


def signer(address: Address, environ: Mapping[str, str]) -> Signer | None:
    """A user in the URL comes before the environment."""
    password = address.password or environ.get("RERANKER_PASSWORD", "")
    if address.username:
        return _basic(address.username, password)
    match [name for name in _METHODS if environ.get(name)]:
        case ["RERANKER_API_KEY"]:
            return _api_key(environ["RERANKER_API_KEY"].strip())
        case ["RERANKER_USERNAME"]:
            return _basic(environ["RERANKER_USERNAME"], password)
        case ["RERANKER_AWS_SERVICE"]:
            return _aws(environ["RERANKER_AWS_SERVICE"], environ.get("AWS_REGION"))
        case [] if password:
            raise InputError("There is a password but no user. Set RERANKER_USERNAME.")
        case []:
            return None
        case several:
            raise InputError(f"{' and '.join(several)} are set. Keep only one.")


def _basic(username: str, password: str) -> Signer:
    if not password:
        raise InputError("There is a user but no password. Set RERANKER_PASSWORD.")
    return _authorization(f"Basic {_encoded(f'{username}:{password}')}")


def _api_key(key: str) -> Signer:
    # Checked here, because the error for a bad header quotes it.
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError("RERANKER_API_KEY must be the encoded key, or ID:KEY, with no spaces.")
    return _authorization(f"ApiKey {_encoded(key) if ':' in key else key}")


def _aws(service: str, region: str | None) -> Signer:
    if service not in ("es", "aoss"):
        raise InputError("RERANKER_AWS_SERVICE must be es for a domain, or aoss for Serverless.")
    try:
        import boto3
        from botocore.exceptions import BotoCoreError
    except ImportError:
        raise InputError("AWS signing needs boto3. Install reranker's `aws` extra.") from None
    from opensearchpy import Urllib3AWSV4SignerAuth

    try:
        session = boto3.Session(region_name=region or None)
        if not session.region_name:
            raise InputError("AWS signing needs a region. Set AWS_REGION.")
        credentials = session.get_credentials()
    except BotoCoreError as error:
        raise InputError(f"Could not get AWS credentials: {error}") from error
    if credentials is None:
        raise InputError("No AWS credentials were found. Set AWS_PROFILE or the key variables.")
    return Urllib3AWSV4SignerAuth(credentials, session.region_name, service)


def _authorization(value: str) -> Signer:
    return lambda method, url, body: {"authorization": value}


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()
