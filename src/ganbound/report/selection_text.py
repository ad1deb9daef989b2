"""The explanation and the advice for a selection, from its reason code."""

import math
from dataclasses import dataclass
from typing import NamedTuple, assert_never

from ganbound.report.formatting import format_metric, format_names, get_candidate_noun
from ganbound.schemas.codes import MIN_SAMPLE_COVERAGE, Flaw
from ganbound.schemas.results import Verdict
from ganbound.schemas.run_settings import RunSettings
from ganbound.schemas.selection import SelectionResult

_MAX_LISTED_CLASSES = 12
_MAX_REQUESTED_INPUTS = 3
_SEARCH_COMMANDS = "select", "tune"
# These rank models that were trained elsewhere, so advice on training does not apply.
_EXTERNAL_MODEL_COMMANDS = "audit", "score"

_CHECK_OUTPUTS_ADVICE = (
    "Look at the outputs too: a mistake that all references share goes unseen, so the bound is "
    "no guarantee."
)
_CHECK_SAMPLES_ADVICE = (
    "Look at the samples too: these distances see layout, colour and texture, and not whether "
    "an object is well formed or copied from the training images."
)
_CHECK_TARGET_ADVICE = (
    "Check the direction, and that TARGET holds what the models were meant to produce."
)
_TRAIN_LONGER_ADVICE = "Train for longer (--minutes) in a new directory, or try a greater --width."
_REDUCE_MEMORY_ADVICE = (
    "Try fewer --workers, or a smaller --size or --batch-size, in a new directory."
)
_LOWER_LR_ADVICE = "Since training diverged, try a lower --lr in a new directory."
_ADVICE_BY_FLAW: dict[Flaw | None, str] = {
    "not finite": "Training diverged. Try a lower learning rate.",
    "a copy of its input": "Check that SOURCE and TARGET really differ in appearance.",
    "unrelated to its input": "Check that the inputs are the images that were translated.",
}


class _Message(NamedTuple):
    explanation: str
    advice: str


def describe_selection(selection: SelectionResult, command: str, settings: RunSettings) -> Verdict:
    """Return the status of `selection`, with an explanation and advice.

    Args:
        selection: With `command="score"`, it has one candidate: that of `--outputs`.
        command: "train", "select", "tune", "audit" or "score".
        settings: The settings of the run.
    """
    explanation, advice = _SelectionDescriber(selection, command, settings).describe_reason()
    if request := _request_true_pairs(selection):
        advice = f"{request} {advice}" if selection.best else f"{advice} {request}"
    if settings.from_noise:
        explanation = f"{explanation} {_describe_class_bound(selection, settings)}".rstrip()
    if selection.divergence is not None:
        explanation = f"{_describe_divergence(selection)} {explanation}"
        advice = f"{advice} {_LOWER_LR_ADVICE}" if selection.best else _LOWER_LR_ADVICE
    return Verdict(
        status=selection.status, best=selection.best, explanation=explanation, advice=advice
    )


@dataclass(frozen=True)
class _SelectionDescriber:
    selection: SelectionResult
    command: str
    settings: RunSettings

    def describe_reason(self) -> _Message:
        match reason := self.selection.reason:
            case "only_admissible_candidate" | "clear_winner" | "equivalent_ties":
                return _Message(self._explain_best_candidate(), _CHECK_OUTPUTS_ADVICE)
            case "unresolved_ties":
                return self._describe_unresolved_ties()
            case "conflicting_witness":
                return self._describe_conflicting_witnesses()
            case "partially_trained":
                return self._describe_partial_training()
            case "lowest_frechet_distance":
                return self._describe_best_generator()
            case "poor_samples":
                return self._describe_sample_defects()
            case "no_admissible_candidate":
                return self._describe_no_candidate()
            case "no_admissible_witness":
                return self._describe_no_witness()
            case _:
                assert_never(reason)

    @property
    def _top_name(self) -> str:
        return self.selection.top_candidate.name

    @property
    def _tied_names(self) -> str:
        return format_names(self.selection.tied_candidates[1:])

    @property
    def _noun(self) -> str:
        return get_candidate_noun(self.command)

    @property
    def _rung_qualifier(self) -> str:
        """Hyperband selects within its last rung, even if a stopped trial has a lower estimate."""
        return " that trained longest" if self.command == "tune" else ""

    @property
    def _has_later_winner(self) -> bool:
        """Whether `train` gave a tie to a later checkpoint than that with the lowest estimate."""
        tied = [c for c in self.selection.candidates if c.name in self.selection.tied_candidates]
        return any((c.estimate or 0) < (self.selection.top_candidate.estimate or 0) for c in tied)

    @property
    def _top_claim(self) -> str:
        verb = "ties for" if self._has_later_winner else "has"
        return f"{self._top_name} {verb} the lowest estimated error{self._pair_qualifier}"

    @property
    def _pair_qualifier(self) -> str:
        count = len(self.selection.labeled_inputs)
        return f", given {count} true pair{'s' * (count > 1)}" if count else ""

    def _explain_best_candidate(self) -> str:
        name, noun = self._top_name, self._noun
        if len(self.selection.candidates) == 1:
            return f"The outputs of {name} fit the target images.{self._describe_pair_error()}"
        if self.selection.reason == "only_admissible_candidate":
            return (
                f"Use {name}. Of the {noun}s{self._rung_qualifier}, it is the only one whose "
                "outputs fit the target images."
            )
        if self._has_later_winner:
            return (
                f"Use {name}. It is the most trained of the checkpoints that tie for the lowest "
                f"estimated error. The others, {self._tied_names}, are hardly better."
            )
        recommendation = (
            f"Use {name}. It has the lowest estimated error of the admissible "
            f"{noun}s{self._rung_qualifier}"
        )
        if self.selection.labeled_inputs:
            recommendation = f"Use {name}. It has the lowest estimated error{self._pair_qualifier}"
        ending = f". It ties with {self._tied_names}, which may be worse, but hardly better."
        if self.selection.reason == "clear_winner":
            ending = ", by a clear margin."
        return f"{recommendation}{ending}{self._describe_label_free_choice()}"

    def _describe_pair_error(self) -> str:
        top = self.selection.top_candidate
        if top.pair_error is None:
            return ""
        estimate = f"{format_metric(top.estimate)}{self._pair_qualifier}"
        rank = ", of rank 1," if self.selection.candidates[1:] else ""
        return f" The estimated error of {top.name}{rank} is {estimate}."

    def _describe_label_free_choice(self) -> str:
        """Return a sentence that starts with a space, or "" unless true pairs changed rank 1."""
        first = next((c for c in self.selection.candidates if c.label_free_rank == 1), None)
        if first is None or first.rank == 1:
            return ""
        text = f" Without the pairs, {first.name} would rank first."
        if self.selection.top_candidate.admissible:
            return text
        return f"{text} The outputs of {self._top_name} do not look like the target images."

    def _describe_unresolved_ties(self) -> _Message:
        advice = f"Compare the outputs of the tied {self._noun}s"
        if not self.selection.inputs_to_label:
            advice += ", or measure them on a few true pairs with `validate`"
        return _Message(
            f"{self._top_claim}, but the images cannot separate it "
            f"from {self._tied_names}. The choice matters: its error may be "
            f"{self.selection.possible_regret:.0%} higher than the best one's."
            f"{self._describe_label_free_choice()}",
            f"{advice}.",
        )

    def _describe_conflicting_witnesses(self) -> _Message:
        name, witnesses = self._top_name, self.selection.subjects
        premise = self._top_claim
        if len(self.selection.candidates) == 1:
            premise = f"The outputs of {name} fit the target images"
        suffix = "s" if len(witnesses) == 1 else ""
        return _Message(
            f"{premise}, but {format_names(witnesses)} fit{suffix} the target images about as well "
            f"and give{suffix} very different outputs. The data does not say which is right, so "
            "the true error may be far above the estimate.",
            "Compare the outputs in the report: only you know which mapping you mean. If they "
            "swap light and dark, --tones same or --tones inverted settles it, in a new directory.",
        )

    def _describe_partial_training(self) -> _Message:
        return _Message(
            f"{self._top_name} fits the target images, but was stopped early, and no trial that "
            "trained in full fits them. It may pass only because it is still bland.",
            "Look at its outputs, and try a space with lower learning rates.",
        )

    def _describe_best_generator(self) -> _Message:
        return _Message(
            f"Use {self._top_name}. Its samples fit the real images, and of all such "
            f"{self._noun}s{self._rung_qualifier} it has the lowest Fréchet distance.",
            _CHECK_SAMPLES_ADVICE,
        )

    def _describe_sample_defects(self) -> _Message:
        top = self.selection.top_candidate
        defects = [
            template.format(fraction)
            for fraction, template in (
                (top.precision, "only {:.0%} of its samples are like a real image (precision)"),
                (top.recall, "its samples cover only {:.0%} of the real images (recall)"),
            )
            if fraction is not None and fraction < MIN_SAMPLE_COVERAGE
        ]
        if classes := format_names(self.selection.subjects, _MAX_LISTED_CLASSES):
            defects.append(f"what it draws for {classes} is as much like other classes")
        return _Message(
            f"{top.name} has the lowest Fréchet distance, but {', and '.join(defects)}.",
            "Look at the samples in the report. More --minutes and a greater --width help, and "
            "--method adagan recovers kinds of image that are missing.",
        )

    def _describe_no_candidate(self) -> _Message:
        # Rank 1 has the lowest estimate, which need not be the lowest discrepancy.
        closest = min(
            (c for c in self.selection.candidates if c.flaw is None),
            key=lambda c: math.inf if c.discrepancy is None else c.discrepancy,
            default=self.selection.top_candidate,
        )
        is_only_candidate = len(self.selection.candidates) == 1
        if closest.flaw is not None:
            explanation = f"{closest.name} is {closest.flaw}."
            if not is_only_candidate:
                explanation = f"No {self._noun} can be used: {explanation}"
            if closest.flaw == "broken":
                explanation = f"{explanation} {closest.note}".rstrip()
        elif closest.discrepancy is None:
            explanation = f"No {self._noun} could be measured."
        else:
            subject = (
                f"The outputs of {closest.name} do not look like the target images. It"
                if is_only_candidate
                else f"No {self._noun}'s outputs look like the target images. The closest, "
                f"{closest.name},"
            )
            explanation = (
                f"{subject} has a discrepancy of {closest.discrepancy:.2f}, where a constant "
                "image has 1."
            )
        explanation += self._describe_pair_error()
        return _Message(explanation, self._get_flaw_advice(closest.flaw))

    def _get_flaw_advice(self, flaw: Flaw | None) -> str:
        if self.command in _EXTERNAL_MODEL_COMMANDS:
            return _ADVICE_BY_FLAW.get(flaw, _CHECK_TARGET_ADVICE)
        if flaw == "broken" and self.command in _SEARCH_COMMANDS:
            return _REDUCE_MEMORY_ADVICE
        if flaw == "unrelated to its input":
            # The run translated the inputs itself, so they cannot be the wrong ones.
            return _TRAIN_LONGER_ADVICE
        return _ADVICE_BY_FLAW.get(flaw, _TRAIN_LONGER_ADVICE)

    def _describe_no_witness(self) -> _Message:
        peers = "no other mapping that it was compared with does"
        advice = _TRAIN_LONGER_ADVICE
        if self.command != "score" and getattr(self.settings, "witnesses", None) == "paper":
            peers = "those of its witness do not"
            advice = "Try more --minutes or a lower --push, in a new directory."
        elif self.command in _EXTERNAL_MODEL_COMMANDS:
            advice = (
                "Audit it together with another model or epoch, or train witnesses with "
                "`audit --witnesses pool` and more --minutes, in a new directory."
            )
        return _Message(
            f"The outputs of {self._top_name} fit the target images, but {peers}. Its estimate is "
            "unreliable, and it has no bound.",
            advice,
        )


def _request_true_pairs(selection: SelectionResult) -> str:
    """Name the inputs to label, unless the choice is settled."""
    is_settled = selection.status == "ok" and len(selection.tied_candidates) < 2
    if is_settled or not (names := selection.inputs_to_label[:_MAX_REQUESTED_INPUTS]):
        return ""
    purpose = "settle the choice" if selection.best else "measure the error"
    action = "add them to --truth" if selection.labeled_inputs else "pass them as --truth"
    return f"To {purpose}, get the true outputs of {format_names(names)}, and {action}."


def _describe_class_bound(selection: SelectionResult, settings: RunSettings) -> str:
    """Explain what the estimate of a generator from noise means, or why it has none."""
    top = selection.top_candidate
    if not settings.classes:
        return "Noise has no true output, so there is no estimate and no bound."
    if top.estimate is not None:
        return (
            "The estimate and the bound are those of each class's mean image. They say whether a "
            "class gives the right kind of image on average, and nothing of any one sample."
        )
    if top.frechet_distance is None:  # It was not measured, so nothing is known of the classes.
        return ""
    return "The classes' mean images hardly differ, so a bound on them would mean nothing."


def _describe_divergence(selection: SelectionResult) -> str:
    text = f"Training diverged and was ended: {selection.divergence}."
    usable_names = [candidate.name for candidate in selection.candidates if candidate.usable]
    if not usable_names:
        return text
    return f"{text} The last good checkpoint, {usable_names[-1]}, is kept."
