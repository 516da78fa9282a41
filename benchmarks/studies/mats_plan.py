"""Every run of the MATS study, the most important first."""

from dataclasses import dataclass
from typing import Any, Literal

from python_models.training.schedule import Method

REAL = ("wei546", "teeth3ds", "meshs")
UNSEEN_BY_SHIPPED = ("teeth3ds", "meshs")
GENERATED = ("normal", "diastema", "defects", "eruption")
BASELINES: tuple[Method, ...] = ("norm", "tent", "shot", "adami", "ss-sfda", "mats")
ON_UNSEEN: tuple[Method, ...] = ("source", "mats", "distill", "supervised")
SEEDS: dict[Method, tuple[int, ...]] = {"mats": (0, 1, 2), "distill": (0, 1)}
BASELINE_STEPS = 38

# Changes to MATS as published, on wei546: fields of MatsConfig or of Schedule.
ABLATION: dict[str, dict[str, Any]] = {
    "Information loss alone": {"beta": 0, "gamma": 0},
    "Self-entropy alone": {"entropy_weight": 0, "alpha": 0, "gamma": 0},
    "Pseudo-labels alone": {"entropy_weight": 0, "alpha": 0, "beta": 0},
    "Information loss and self-entropy": {"gamma": 0},
    "Information loss and pseudo-labels": {"beta": 0},
    "Uniform prior": {"prior": "uniform"},
    "Unweighted pseudo-labels": {"weighted": False},
    "Unseparated prototypes": {"separation": "none"},
}
CLAMP = "Cosines of g itself, clamped"
CLAMP_TARGETS = (*REAL, "training")
READINGS: dict[str, dict[str, Any]] = {
    "g(x) is the classifier's input": {"layer": "features"},
    "Softmax of the cosines": {"similarity": "softmax"},
    CLAMP: {"similarity": "clamp"},
    "Prototypes' softmax over features": {"separation": "features"},
    "Sums over points, which silence the prior": {"alpha": 0},
    "One prior for both jaws": {"prior": "pooled"},
    "Each scan against its jaw's prior": {"prior": "cloud"},
    "Norms in training mode": {"frozen_norms": False},
}
SWEEP: dict[str, tuple[float, ...]] = {
    "threshold": (0.7, 0.99),
    "temperature": (1 / 15, 1),
    "alpha": (0.2, 5),
    "beta": (0.1, 2),
    "gamma": (0.05, 1),
    "learning_rate": (1e-6, 1e-5, 3e-4),
}
SWEPT = {f"{name} {value:.2g}": {name: value} for name in SWEEP for value in SWEEP[name]}
FASTER = "At the other baselines' rate"
SLOWED: tuple[Method, ...] = ("shot", "adami")
CHANGES: dict[str, dict[str, Any]] = {**ABLATION, **READINGS, **SWEPT, FASTER: {"learning_rate": 1e-4}}
LONGER = "For as many scans as the default"
MAIN_CASES = [*(("source", name) for name in REAL), *(("shipped", name) for name in UNSEEN_BY_SHIPPED)]

Given = Literal["all", "most", "three", "uppers", "junk", "source's"]


@dataclass(frozen=True)
class Run:
    """`given` is what adaptation sees. With "most", every third patient is left out, and only those are scored.

    With "source's", it sees none of the target: that shows how much of a gain needs no change of domain.
    """

    model: str
    target: str
    method: Method
    given: Given = "all"
    change: str = ""
    seed: int = 0

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.model, self.target, self.method, self.given, self.change, str(self.seed)]))

    @property
    def scores_full(self) -> bool:
        """The whole pipeline is slow to score, so only the default and its start do."""
        return self.method in ("source", "distill") and self.seed == 0 and self.target != "training"


SAFETY = {
    "3 scans": [Run(model, target, "distill", "three") for model, target in MAIN_CASES],
    "Upper jaws only": [Run("source", "wei546", "distill", "uppers")],
    "5 junk files added": [Run("source", "meshs", "distill", "junk")],
    "The source's own scans": [Run("source", "iosseg", "distill")],
}


def plan() -> list[Run]:
    ends: tuple[Method, ...] = ("source", "distill")
    brief: tuple[Method, ...] = (*ends, "mats")
    return [
        *(Run(model, target, method) for model, target in MAIN_CASES for method in brief),
        *(Run("source", target, method) for method in BASELINES for target in REAL),
        *(Run("source", "wei546", method, change=FASTER) for method in SLOWED),
        Run("source", "iosseg", "source"),
        *(run for runs in SAFETY.values() for run in runs),
        *(Run("source", "wei546", "mats", change=change) for change in (*ABLATION, *READINGS)),
        *(Run("source", "training", method) for method in ("source", "mats")),
        *(Run("source", target, "mats", change=CLAMP) for target in CLAMP_TARGETS),
        *(Run(model, target, "distill", "source's") for model, target in MAIN_CASES),
        *(Run("source", "wei546", method, "most") for method in ON_UNSEEN),
        *(Run("source", "wei546", "mats", change=change) for change in SWEPT),
        *(Run("source", target, "mats", seed=seed) for target in REAL for seed in SEEDS["mats"]),
        *(Run("source", target, method) for target in GENERATED for method in brief),
        *(Run("source-30", "wei546", method) for method in brief),
        *(Run("source", target, method) for target in GENERATED for method in BASELINES),
        *(Run("source", target, method, "most") for target in REAL for method in ON_UNSEEN),
        *(Run("source", target, "distill", seed=seed) for seed in SEEDS["distill"] for target in REAL),
        *(Run("source", target, method, change=LONGER) for method in BASELINES for target in REAL),
    ]
