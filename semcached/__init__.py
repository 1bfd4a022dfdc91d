"""A semantic cache for LLM answers that verifies each hit."""

import os

from semcached.client import Answer, AsyncClient, Client, Generated
from semcached.errors import SemcachedError

__all__ = ["Answer", "AsyncClient", "Client", "Generated", "SemcachedError"]

# onnxruntime reads this once, as it loads, and otherwise reports to its vendor.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
