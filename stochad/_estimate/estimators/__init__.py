"""The methods of estimating a derivative, by the names that `derivative_estimate` takes."""

from collections.abc import Callable

from stochad._estimate.estimators.difference import DifferenceEstimator
from stochad._estimate.estimators.plain import PlainEstimator
from stochad._estimate.estimators.score import ScoreEstimator
from stochad._estimate.estimators.smoothed import SmoothedEstimator
from stochad._estimate.estimators.triple import TripleEstimator
from stochad._estimate.interfaces import Estimator, Job

ESTIMATORS: dict[str, Callable[[Job], Estimator]] = {
    "triple": TripleEstimator,
    "score": ScoreEstimator,
    "smoothed": SmoothedEstimator,
    "difference": DifferenceEstimator,
}


def estimator_for(job: Job) -> Estimator:
    return PlainEstimator(job) if job.plan.method == "plain" else ESTIMATORS[job.plan.method](job)
