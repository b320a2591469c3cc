"""Intercepts for `proxy` that forbid what hosted services and locked-down clusters forbid.

They follow the services' documentation; none of the services can be run in a test.
"""

import json
import re

from tests.support.proxy import Reply, all_of


def refusing(pattern, status, kind, reason):
    """Refuses each call in whose method, target and body the pattern is found."""

    def intercept(call, forward):
        if re.search(pattern, f"{call.method} {call.target} {call.body.decode()}", re.DOTALL):
            cause = {"type": kind, "reason": reason}
            return Reply.of({"error": cause | {"root_cause": [cause]}, "status": status}, status)
        return forward(call)

    return intercept


def _hiding_shard_settings(call, forward):
    reply = forward(call)
    if call.method != "GET" or b'"number_of_shards"' not in reply.body:
        return reply
    described = json.loads(reply.body)
    for index in described.values():
        for name in ("number_of_shards", "number_of_replicas"):
            index["settings"]["index"].pop(name)
    return Reply.of(described)


_ILLEGAL = "illegal_argument_exception"
_SERVERLESS = "when running in serverless mode"

no_scripts = refusing(r'"(script|map_script)":', 400, _ILLEGAL, "cannot execute [inline] scripts")
no_profile = refusing(
    r'"profile": ?true',
    400,
    "security_exception",
    "A search request cannot be profiled if document level security is enabled",
)
no_routing = refusing(
    r'[?&]routing=|"routing":',
    400,
    _ILLEGAL,
    f"The http parameter [routing] is not permitted {_SERVERLESS}",
)
no_scroll = refusing(r"[?&]scroll=|/_search/scroll", 404, "", "Not Found")
no_root = refusing(r"^GET /(\?\S*)? ", 404, "", "Not Found")
no_refresh = refusing(r"/_refresh", 404, "", "Not Found")
no_stats = refusing(
    r"/_(stats|segments|search_shards|cluster|nodes|clone|close|forcemerge)\b",
    410,
    "api_not_available_exception",
    f"Request for this uri exists but is not available {_SERVERLESS}",
)
no_term_vectors = refusing(r"/_m?termvectors", 404, "", "Not Found")
no_shard_settings = refusing(
    r"^PUT .*(number_of_(shards|replicas)|merge\.policy)",
    400,
    _ILLEGAL,
    f"Settings [index.number_of_shards,index.number_of_replicas] are not available {_SERVERLESS}",
)

elastic_serverless = all_of(no_routing, no_stats, no_shard_settings, _hiding_shard_settings)
amazon_serverless = all_of(no_root, no_scroll, no_refresh, no_stats, no_term_vectors)
