"""Connecting, against a front on loopback that adds TLS and checks credentials."""

import base64
import hashlib
import hmac
import logging
import os
import re
import ssl
import sys
import traceback
from urllib.parse import quote, urlsplit

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from reranker.cluster.address import Address, parse_address
from reranker.cluster.connect import connect
from reranker.cluster.plan import Request
from reranker.cluster.transport import Transport
from reranker.errors import EngineError, InputError
from tests.support.proxy import Reply, proxy, unchanged

SECRET = "hunter2"
COUNT = Request("POST", "_count", "absent-*", body={"query": {"match_all": {}}})
NOWHERE = "http://127.0.0.1:1"  # never contacted


def b64(text):
    return base64.b64encode(text.encode()).decode()


def requiring(authorization):
    def intercept(call, forward):
        if call.headers.pop("authorization", None) == authorization:
            return forward(call)
        error = {"type": "security_exception", "reason": "unable to authenticate"}
        return Reply.of({"error": error, "status": 401}, 401)

    return intercept


def count(url, **environ):
    with connect(url, environ) as client:
        return Transport(client).send(COUNT)["count"]


def shown(caught):
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("user", "environ", "expected"),
    [
        # The example in RFC 7617.
        ("Aladdin:open%20sesame@", {}, "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="),
        ("me:a%2Fb@c:é@", {}, f"Basic {b64('me:a/b@c:é')}"),
        ("me@", {"RERANKER_PASSWORD": "pw"}, "Basic bWU6cHc="),
        ("me:pw@", {"RERANKER_API_KEY": "unused"}, "Basic bWU6cHc="),
        ("", {"RERANKER_USERNAME": "me", "RERANKER_PASSWORD": "pw"}, "Basic bWU6cHc="),
        ("", {"RERANKER_API_KEY": "bWU6cHc=\n"}, "ApiKey bWU6cHc="),
        ("", {"RERANKER_API_KEY": "me:pw"}, "ApiKey bWU6cHc="),
        ("", {"RERANKER_API_KEY": ""}, None),
    ],
)
def test_credentials_reach_the_engine(engine_url, user, environ, expected):
    with proxy(engine_url, requiring(expected)) as front:
        assert count(front.url.replace("//", f"//{user}"), **environ) == 0


@pytest.mark.parametrize(
    ("user", "environ"),
    [
        (f"me:{SECRET}@", {}),
        ("", {"RERANKER_USERNAME": "me", "RERANKER_PASSWORD": SECRET}),
        ("", {"RERANKER_API_KEY": SECRET}),
    ],
)
@pytest.mark.parametrize("intercept", [requiring("other"), lambda *_: None], ids=["401", "drop"])
def test_no_secret_is_in_an_error_log_or_repr(caplog, user, environ, intercept):
    caplog.set_level(logging.DEBUG)
    with proxy(NOWHERE, intercept) as front:
        client = connect(front.url.replace("//", f"//{user}"), environ)
        with pytest.raises(EngineError) as caught:
            Transport(client).send(COUNT)
    assert len(front.calls) == 1  # the client does not retry
    connection = client.transport.get_connection()
    text = f"{shown(caught)} {caplog.text} {client!r} {vars(client.transport)} {vars(connection)}"
    assert SECRET not in text and b64(f"me:{SECRET}") not in text


@pytest.mark.parametrize(
    ("url", "environ", "advice"),
    [
        (f"http://me:{SECRET}/x@host:9200", {}, "percent-encode"),
        (f"http://me:12/{SECRET}@host", {}, "percent-encode"),
        (f"http://me:12#{SECRET}@host", {}, "percent-encode"),
        (f"http://me:[{SECRET}]@host", {}, "percent-encode"),
        (f"http://me:{SECRET}", {}, "a URL such as"),
        (f"me:{SECRET}@host:9200", {}, "a URL such as"),
        ("localhost:9200", {}, "a URL such as"),
        ("http://host:99999", {}, "a URL such as"),
        ("", {}, "a URL such as"),
        (f"name:{b64('a domain and no cluster')}", {}, "Cloud id"),
        (NOWHERE, {"RERANKER_API_KEY": f"{SECRET}\nx"}, "no spaces"),
        (NOWHERE, {"RERANKER_API_KEY": SECRET, "RERANKER_USERNAME": "me"}, "Keep only one"),
        (NOWHERE, {"RERANKER_USERNAME": "me"}, "Set RERANKER_PASSWORD"),
        (NOWHERE, {"RERANKER_PASSWORD": SECRET}, "Set RERANKER_USERNAME"),
        (NOWHERE, {"RERANKER_AWS_SERVICE": "s3"}, "aoss"),
        ("https://127.0.0.1:1", {"RERANKER_CA_FILE": "absent.pem"}, "No such file"),
        ("https://127.0.0.1:1", {"RERANKER_CA_FILE": __file__}, "PEM"),
    ],
)
def test_bad_settings_are_refused_without_the_secret(url, environ, advice):
    with pytest.raises(InputError, match=advice) as caught:
        connect(url, environ)
    assert SECRET not in shown(caught)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(min_size=1), st.text(min_size=1))
def test_any_escaped_user_and_password_come_back(user, password):
    address = parse_address(f"https://{quote(user, safe='')}:{quote(password, safe='')}@host/es/")
    assert address == Address("host", 443, True, "/es", user, password)


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        (f"prod:{b64('eu.example.com$abc123$kib456')}", "abc123.eu.example.com", 443),
        (f"my prod:{b64('eu.example.com:9243$abc123$')}", "abc123.eu.example.com", 9243),
        (f":{b64('eu.example.com:9243$abc123:9244$k')}", "abc123.eu.example.com", 9244),
        ("https://[::1]:9200/", "::1", 9200),
    ],
)
def test_cloud_ids_and_urls_name_a_host(text, host, port):
    assert parse_address(text) == Address(host, port, tls=True)


def test_a_path_prefix_is_kept():
    with proxy(NOWHERE, lambda *_: Reply.of({"count": 3})) as front:
        assert count(f"{front.url}/search/") == 3
    assert front.calls[0].path == "/search/absent-*/_count"


@pytest.mark.parametrize(
    ("name", "trusted", "accepted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("other.example", True, False)],
)
def test_tls_is_verified(engine_url, tmp_path, name, trusted, accepted):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    environ = {"RERANKER_CA_FILE": str(tmp_path / "ca.pem")} if trusted else {}
    with proxy(engine_url, unchanged, tls=context) as front:
        if accepted:
            assert count(front.url, **environ) == 0
        else:
            with pytest.raises(EngineError, match="CERTIFICATE_VERIFY_FAILED"):
                count(front.url, **environ)
    assert len(front.calls) == accepted


def test_half_a_surrogate_pair_goes_there_and_back(client, index_name):
    document = {"text": "a cut emoji \ud83d"}
    client.index(index=index_name, id="1", body=document)
    assert client.get(index=index_name, id="1")["_source"] == document


@pytest.fixture
def aws(monkeypatch):
    """Dummy keys, and nowhere else for boto3 to look."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return monkeypatch


def signature_v4(call, scope, names):
    """By hand, from AWS's description."""
    headers = "".join(f"{name}:{call.headers[name]}\n" for name in names.split(";"))
    query, payload = urlsplit(call.target).query, hashlib.sha256(call.body).hexdigest()
    request = "\n".join([call.method, quote(call.path), query, headers, names, payload])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", call.headers["x-amz-date"], scope, digest])
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize("service", ["es", "aoss"])
def test_aws_requests_are_signed(engine_url, aws, service):
    with proxy(engine_url) as front:
        assert count(front.url, RERANKER_AWS_SERVICE=service, AWS_REGION="eu-west-1") == 0
    (call,) = front.calls
    scope, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        call.headers["authorization"],
    ).groups()
    assert scope.endswith(f"/eu-west-1/{service}/aws4_request")
    assert "x-amz-content-sha256" in names  # Serverless requires it
    assert signature == signature_v4(call, scope, names)


def test_a_reply_that_quotes_the_session_token_does_not_pass_it_on(aws, caplog):
    def mismatch(call, forward):
        quoted = f"x-amz-security-token:{call.headers['x-amz-security-token']}"
        return Reply.of({"message": f"The Canonical String should have been '{quoted}'"}, 403)

    caplog.set_level(logging.DEBUG, "opensearch")
    aws.setenv("AWS_SESSION_TOKEN", f"token/{SECRET}+=")
    with proxy(NOWHERE, mismatch) as front, pytest.raises(EngineError, match="403") as caught:
        count(front.url, RERANKER_AWS_SERVICE="es", AWS_REGION="eu-west-1")
    assert SECRET not in shown(caught) + caplog.text


def test_aws_signing_says_what_it_lacks(aws):
    environ = {"RERANKER_AWS_SERVICE": "es"}
    with pytest.raises(InputError, match="Set AWS_REGION"):
        connect(NOWHERE, environ)
    aws.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="No AWS credentials"):
        connect(NOWHERE, environ | {"AWS_REGION": "eu-west-1"})
    aws.setitem(sys.modules, "boto3", None)
    with pytest.raises(InputError, match="`aws` extra"):
        connect(NOWHERE, environ)
