"""Switches each engine's security on, and makes users who have one role each."""

import hashlib
import json
import secrets
from base64 import b64encode
from contextlib import contextmanager

import trustme

_PASSWORD = secrets.token_urlsafe(24)


def as_administrator(call, forward):
    """Elasticsearch would give an anonymous administrator's role to every user."""
    header = b64encode(f"admin:{_PASSWORD}".encode()).decode()
    call.headers.setdefault("authorization", f"Basic {header}")
    return forward(call)


def for_elasticsearch(config):
    salt = secrets.token_bytes(32)
    key = hashlib.pbkdf2_hmac("sha512", _PASSWORD.encode(), salt, 1000, 32)
    (config / "users").write_bytes(
        b"admin:{PBKDF2}1000$%s$%s\n" % (b64encode(salt), b64encode(key))
    )
    (config / "users_roles").write_text("superuser:admin\n")
    return {
        "xpack.security.enabled": True,
        "xpack.security.authc.password_hashing.algorithm": "bcrypt4",
        "xpack.license.self_generated.type": "trial",  # for document-level security
    }


def for_opensearch(config):
    """The plugin insists on TLS between nodes, and reads its first roles from files."""
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    node = authority.issue_cert("127.0.0.1", common_name="node", key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(config / "ca.pem")
    node.cert_chain_pems[0].write_to_path(config / "node.pem")
    (config / "node.key").write_bytes(_as_pkcs8(node.private_key_pem.bytes()))
    basic = {
        "http_enabled": True,
        "order": 0,
        "http_authenticator": {"type": "basic", "challenge": False},
        "authentication_backend": {"type": "intern"},
    }
    dynamic = {"http": {"anonymous_auth_enabled": True}, "authc": {"basic": basic}}
    files = {
        "config": {"config": {"dynamic": dynamic}},
        "roles_mapping": {"all_access": {"users": ["opendistro_security_anonymous"]}},
    }
    empty = ["action_groups", "internal_users", "nodes_dn", "roles", "tenants"]
    (config / "opensearch-security").mkdir()
    for name, content in (files | {name: {} for name in empty}).items():
        meta = {"_meta": {"type": name.replace("_", ""), "config_version": 2}}
        (config / "opensearch-security" / f"{name}.yml").write_text(json.dumps(meta | content))
    settings = {
        "ssl.transport.pemcert_filepath": "node.pem",
        "ssl.transport.pemkey_filepath": "node.key",
        "ssl.transport.pemtrustedcas_filepath": "ca.pem",
        "ssl.transport.enforce_hostname_verification": False,
        "nodes_dn": ["*CN=node*"],
        "allow_default_init_securityindex": True,
        "restapi.roles_enabled": ["all_access"],
        "password.hashing.bcrypt.rounds": 4,
    }
    return {f"plugins.security.{name}": value for name, value in settings.items()}


def _as_pkcs8(pem):
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(pem, None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


@contextmanager
def user(admin, indices, index_privileges, cluster_privileges=(), only=None):
    """`NAME:PASSWORD` of a user with just these privileges. `only` is a query for what they see."""
    name, password = f"user-{secrets.token_hex(4)}", secrets.token_urlsafe(24)
    if "OpenSearch" in admin.info()["tagline"]:
        paths = [f"/_plugins/_security/api/{kind}/{name}" for kind in ("roles", "internalusers")]
        grant = {"index_patterns": indices, "allowed_actions": [*index_privileges]}
        grant |= {"dls": json.dumps(only)} if only else {}
        role = {"cluster_permissions": [*cluster_privileges], "index_permissions": [grant]}
        account = {"password": password, "opendistro_security_roles": [name]}
    else:
        paths = [f"/_security/{kind}/{name}" for kind in ("role", "user")]
        grant = {"names": indices, "privileges": [*index_privileges]}
        grant |= {"query": only} if only else {}
        role = {"cluster": [*cluster_privileges], "indices": [grant]}
        account = {"password": password, "roles": [name]}
    for path, body in zip(paths, [role, account], strict=True):
        admin.transport.perform_request("PUT", path, body=body)
    try:
        yield f"{name}:{password}"
    finally:
        for path in reversed(paths):
            admin.transport.perform_request("DELETE", path)
