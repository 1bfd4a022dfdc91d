"""Turns evidence into the chance that a hit is wrong, with weights fitted by benchmarks/fit.py."""

import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

import msgspec

Route = Literal["same_terms", "other_terms", "history", "reviewed_history"]
LEAST_RISK = 0.0005


class Weights(msgspec.Struct):
    """For one encoder."""

    answers_agree_at: float
    answers_differ_at: float
    routes: dict[Route, dict[str, float]]  # a logistic model each

    def risk(self, route: Route, evidence: Mapping[str, float]) -> float:
        weights = self.routes[route]
        odds = weights["bias"] + sum(weights.get(name, 0) * value for name, value in evidence.items())
        return max(1 / (1 + math.exp(min(-odds, 50))), LEAST_RISK)


def shipped_weights() -> dict[str, Weights]:
    return msgspec.json.decode((files(__package__) / "weights.json").read_bytes(), type=dict[str, Weights])
