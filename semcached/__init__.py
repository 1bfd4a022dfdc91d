"""A semantic cache for LLM answers that verifies each hit."""

import os

# onnxruntime reads this once, as it loads, and otherwise reports to its vendor.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
