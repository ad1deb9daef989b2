"""A paragraph that describes a ranking for a paper, with its citation."""

import re

from ganbound.evaluation.encoder_loading import DEFAULT_ENCODER
from ganbound.report.formatting import format_metric, format_names, get_candidate_noun
from ganbound.report.summary_text import format_pair_count
from ganbound.schemas.results import AuditResult, RunResult
from ganbound.schemas.run_settings import PIXEL_ENCODER

REFERENCE = (
    "Sagie Benaim, Tomer Galanti and Lior Wolf. Estimating the Success of Unsupervised Image to "
    "Image Translation. 2018. arXiv:1712.07886."
)
BIBTEX_ENTRY = """@article{benaim2018estimating,
  title = {Estimating the Success of Unsupervised Image to Image Translation},
  author = {Benaim, Sagie and Galanti, Tomer and Wolf, Lior},
  journal = {arXiv:1712.07886},
  year = {2018}
}
"""

_RANKING_SETTINGS = "loss", "threshold", "size", "fit", "tones"
# These matter only where networks were trained.
_TRAINING_SETTINGS = "method", "preset", "witnesses", "epochs", "minutes", "seed"


def describe_method(result: RunResult) -> str:
    noun, count = get_candidate_noun(result.command), len(result.candidates)
    sets = " and ".join(
        f"{result.files[role].used} {role}" for role in ("source", "target") if role in result.files
    )
    version = f"ganbound {result.version or ''}".strip()
    sentences = [
        f"We evaluated {count} {noun}{'s' * (count != 1)} with {version}, which builds on the "
        "error bound of Benaim, Galanti and Wolf (2018).",
        f"It estimated each {noun}'s {describe_error(result)} to the true outputs from {sets} "
        f"images, which were unpaired, and from its outputs for {_count_inputs(result)} inputs.",
        _describe_estimator(result),
    ]
    if pair_count := len(result.labeled_inputs):
        sentences.append(f"This was combined with the errors on {format_pair_count(pair_count)}.")
    else:
        sentences.append("No true pair was used.")
    return " ".join([*sentences, _describe_settings(result), _describe_outcome(result)])


def describe_error(result: RunResult) -> str:
    loss = "squared" if result.settings.get("loss") == "l2" else "absolute"
    return f"mean {loss} error (on a range of 0 to 1)"


def _count_inputs(result: RunResult) -> int:
    return result.compared_on if isinstance(result, AuditResult) else len(result.images)


def _describe_estimator(result: RunResult) -> str:
    encoder = str(result.settings.get("encoder") or DEFAULT_ENCODER)
    # The encoder may be a directory, whose location is private.
    features = f"features of the encoder {re.split(r'[/\\]', encoder)[-1]}"
    if encoder == PIXEL_ENCODER:
        features = "pixel features (encoder=pixels)"
    if result.settings.get("witnesses") == "paper":
        return (
            "As in that paper, the estimate is the distance to a second network that was trained "
            f"to differ from the first. KID used {features}."
        )
    witness_count = sum(witness.steps > 0 for witness in result.witnesses)
    witnesses = f" and of {witness_count} further trained networks" if witness_count else ""
    return (
        f"The estimate combines the outputs' fit to the target images, on {features}, with their "
        "distance to references fitted to the two sets and to a weighted consensus of all "
        f"{get_candidate_noun(result.command)}s{witnesses}."
    )


def _describe_settings(result: RunResult) -> str:
    has_training = result.command != "audit" or any(w.steps for w in result.witnesses)
    names = _RANKING_SETTINGS + (_TRAINING_SETTINGS if has_training else ())
    values = {name: result.settings.get(name) for name in names}
    return f"The settings were {', '.join(f'{k}={v}' for k, v in values.items() if v is not None)}."


def _describe_outcome(result: RunResult) -> str:
    if result.best is None:
        return f"Nothing was selected (status {result.status})."
    best = result.candidate(result.best)
    text = f"{best.name} was selected, with an estimated error of {format_metric(best.estimate)}"
    if best.estimate_lower is not None:
        text += f" (90% interval {best.estimate_lower:#.2g} to {best.estimate_upper:#.2g})"
    if tied_names := [name for name in result.tied_candidates if name != best.name]:
        text += f"; it could not be distinguished from {format_names(tied_names, 8)}"
    return f"{text}." if result.status == "ok" else f"{text}. The status was {result.status}."
