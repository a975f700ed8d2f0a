"""Which methods a study has, which of them it acts on, and the decision that follows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from belkit.io.names import no_such
from belkit.study.alternatives import Alternatives
from belkit.study.alternatives.advice import Advice
from belkit.study.alternatives.safe_rate import with_safe_rate
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.simulations import Simulated
from belkit.study.forecasts import direct, esmda, prior, tuned
from belkit.study.forecasts.forecast import PRIOR, Forecast, Question
from belkit.study.forecasts.maps import Reach
from belkit.study.forecasts.questions import Arrivals, Binding, UncertainSettings
from belkit.study.forecasts.updates import Update
from belkit.study.forward.ensemble import Progress
from belkit.study.plumes import map_questions
from belkit.study.smoother import Smoother
from belkit.study.updating import ModelUpdate

TUNED = "tuned"


def methods(study: Simulated) -> list[str]:
    """The names of the methods that learn from the study's data, without the paper's as they are printed."""
    if not study.has("data"):
        return []
    can_update = study.has("members to update")
    smoother = [Smoother.method] if study.settings.resimulate else []
    return ["DF", "DF-ES-MDA", *([ModelUpdate.method] if can_update else []), TUNED, *smoother]


def best_forecast(study: Simulated, evidence: Evidence, iterations: int | None = None) -> Forecast:
    """The forecast to act on: the prior without observations, and else the tuned one, unless the smoother beats it."""
    if not evidence.acted_on:
        return by_name(study, evidence, PRIOR)
    if not study.settings.resimulate:
        return by_name(study, evidence, TUNED)
    return _better_of_two(study, evidence, iterations or study.settings.mda_iterations)


def by_name(
    study: Simulated,
    evidence: Evidence,
    method: str,
    variance: float | None = None,
    iterations: int | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Any method's forecast, by default with the study's own `variance` retained and `iterations`."""
    variance, iterations = (
        variance or study.settings.variance_retained,
        iterations or study.settings.mda_iterations,
    )
    if method in (ModelUpdate.method, Smoother.method):
        simulated = update(study, evidence, method, variance, iterations)
        simulated.forecast(progress)
        return _answering(study, evidence, simulated)
    makers: dict[str, Callable[[], Forecast]] = {
        PRIOR: partial(_answering, study, evidence, prior),
        TUNED: partial(_answering, study, evidence, tuned),
        "DF": partial(direct, evidence, variance),
        "DF-ES-MDA": partial(esmda, evidence, variance, iterations),
        "DF as published": partial(direct, evidence, variance, True),
        "DF-ES-MDA as published": partial(esmda, evidence, variance, iterations, True),
    }
    if method not in makers:
        raise no_such("method", method, [*makers, ModelUpdate.method, Smoother.method])
    return makers[method]()


def all_forecasts(
    study: Simulated, evidence: Evidence, variance: float | None = None, iterations: int | None = None
) -> list[Forecast]:
    """Every method's forecast, with the one to act on last. Without observations that is the prior."""
    best = best_forecast(study, evidence, iterations)
    others = [method for method in methods(study) if method != best.method]
    return [*(by_name(study, evidence, method, variance, iterations) for method in others), best]


def update(study: Simulated, evidence: Evidence, method: str, variance: float, iterations: int) -> Update:
    """DF-SMD or simulated ES-MDA, before anything is simulated."""
    if method not in (ModelUpdate.method, Smoother.method):
        raise no_such("update", method, [ModelUpdate.method, Smoother.method])
    if evidence.d.empty:
        raise ValueError(
            f"{method} has no data to learn from, since the study monitors nothing before its decision."
        )
    return _update(
        study, evidence, *((Smoother, iterations) if method == Smoother.method else (ModelUpdate, variance))
    )


def decision_of(study: Simulated, forecast: Forecast) -> Advice:
    """The decision at the study's own prices. A forecast of the series alone gives way to the tuned one."""
    if not study.has("alternatives or limits"):
        raise ValueError("The study has no decision. Give alternatives or limits under [decision].")
    if "outcomes" not in forecast.questions:
        forecast = by_name(study, forecast.evidence, TUNED)
    alternatives = forecast.questions["outcomes"]
    assert isinstance(alternatives, Alternatives)
    return Advice(forecast, alternatives, study.settings.decision)


@lru_cache(maxsize=4)
def _update(study: Simulated, evidence: Evidence, kind: Callable[..., Update], setting: float) -> Update:
    return kind(study, evidence, setting)


@lru_cache(maxsize=4)
def _better_of_two(study: Simulated, evidence: Evidence, iterations: int) -> Forecast:
    smoother = _update(study, evidence, Smoother, iterations)
    assert isinstance(smoother, Smoother)
    is_better, reason = smoother.is_the_better()
    return replace(_answering(study, evidence, smoother if is_better else tuned), reason=reason)


@lru_cache(maxsize=6)
def _answering(study: Simulated, evidence: Evidence, method: Callable[..., Forecast] | Update) -> Forecast:
    """A method's one posterior of all that the study asks. Only one that may be acted on sets a safe rate."""
    forecast_of: Callable = (
        partial(method.forecast, None) if isinstance(method, Update) else partial(method, evidence)
    )
    questions = _questions(study)
    may_be_acted_on = method is prior or (evidence.acted_on and not isinstance(method, ModelUpdate))
    if "capacity" in questions and may_be_acted_on:
        return with_safe_rate(forecast_of, questions)
    return forecast_of(questions)


@lru_cache(maxsize=2)
def _questions(study: Simulated) -> dict[Any, Question]:
    questions: dict[Any, Question] = (
        {"settings": UncertainSettings(study.unknowns)} if study.has("parameters") else {}
    )
    plan = study.plan
    asked = {
        "outcomes": plan.terms.measures and Alternatives.listed(study.simulations),
        "capacity": plan.capacity and Binding(study.simulations),
        "arrivals": plan.arrivals and Arrivals(study.simulations),
        "reach": plan.offers("reached") and Reach(study.simulations),
    }
    return (
        questions
        | {name: each for name, each in asked.items() if isinstance(each, Question)}
        | map_questions(study)
    )
