"""An HTTP server that ranks any client's searches under a policy, and its live page."""
