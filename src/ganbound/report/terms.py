"""The terms of the pages. Each is defined after the first block of a page that uses it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from markupsafe import Markup

_TAG_PATTERN = re.compile(r"<[^>]*>")
_ENTRY = Markup("<div><dt>{}</dt><dd>{}</dd></div>")


class Term(NamedTuple):
    name: str
    # A regular expression for its forms.
    pattern: str
    definition: str


TERMS = (
    Term(
        "candidate",
        "candidates?",
        "One of the models that are compared, or one epoch of a model.",
    ),
    Term("checkpoint", "checkpoints?", "The model as it was saved at one point of its training."),
    Term("trial", "trials?", "A model that the search trained with one choice of settings."),
    Term("source images", "source images", "Your examples of what the inputs look like."),
    Term("target images", "target images", "Your examples of what the outputs should look like."),
    Term(
        "true pair",
        "true pairs?|true outputs?",
        "An input with its correct, or true, output.",
    ),
    Term(
        "estimated error",
        "estimates?|estimated error|true error",
        "A prediction of the true error: how far an average pixel is from the correct output, "
        "where 1 is the whole range of values. Lower is better.",
    ),
    Term(
        "90% interval",
        "90% intervals?",
        "A range that is meant to contain the true error in 9 of 10 cases.",
    ),
    Term("tie", "ties?|tied", "The images cannot tell which of the two is better."),
    Term(
        "admissible",
        "admissible",
        "Its outputs, as a set, look enough like the target images for it to be chosen.",
    ),
    Term(
        "reference",
        "references?",
        "An approximation of the correct output, made from your two sets of images alone.",
    ),
    Term("bound", "bound", "What the error is unlikely to exceed. It is not a guarantee."),
    Term(
        "witness",
        "witness(?:es)?",
        "Another translator, trained on the same two sets, which serves as a further reference. "
        "A pushed one is also trained to differ from the candidate, with the weight λ.",
    ),
    Term(
        "KID",
        "KID",
        "Kernel Inception distance, a usual score of how unlike two sets of images are. It "
        "ignores whether an output matches its own input.",
    ),
    Term(
        "Fréchet distance",
        "Fréchet distance",
        "Another usual score of how unlike two sets of images are, as in FID. Lower is closer.",
    ),
    Term("encoder", "encoder", "A pretrained network that describes what an image shows."),
    Term("label-free", "label-free", "Computed without any true pair."),
    Term("pair error", "pair error", "The error that was measured on the true pairs alone."),
    Term("baseline", "baseline", "The inputs themselves, measured like a candidate's outputs."),
    Term(
        "discrepancy",
        "discrepancy",
        "How far the outputs, as a set, are from the target images. Real images score 0 and a "
        "constant image 1. Up to the threshold, a candidate is admissible.",
    ),
    Term(
        "anomaly",
        "anomal(y|ies)",
        "A spot where an output holds something that its input does not explain, or lacks "
        "something that it does. A score above about 1 is rare in sound outputs.",
    ),
    Term(
        "mismatch",
        "mismatch",
        "From 0 to 1: how little an output has to do with its own input.",
    ),
    Term(
        "precision",
        "precision",
        "The fraction of outputs that are like some target image. It is low where they are blurry "
        "or noisy. Real images get about 0.85.",
    ),
    Term(
        "recall",
        "recall",
        "The fraction of target images that some output comes close to. It is low where the "
        "outputs lack variety. Real images get about 0.85.",
    ),
    Term(
        "linear_filter",
        "linear_filter",
        "The input, with its tones and sharpness matched to the target images.",
    ),
    Term(
        "nearest_patch",
        "nearest_patch",
        "For each part of the input, the median of the most similar parts of target images.",
    ),
)


class TermDefinitions:
    """The state of one page: which terms it has not defined yet."""

    def __init__(self) -> None:
        self._undefined = [*TERMS]

    def define_terms(self, caller: Callable[[], Markup]) -> Markup:
        """For Jinja's `call`: return its body, followed by the definitions of its new terms."""
        body = caller()
        text, entries = _TAG_PATTERN.sub(" ", body), []
        while term := self._find_first_term(text):
            self._undefined.remove(term)
            entries.append(_ENTRY.format(term.name, term.definition))
            text += f" {term.definition}"  # It may use further terms.
        if not entries:
            return body
        return body + Markup('<dl class="terms">{}</dl>').format(Markup().join(entries))

    def _find_first_term(self, text: str) -> Term | None:
        positions = {
            term: match.start()
            for term in self._undefined
            if (match := re.search(rf"\b(?:{term.pattern})\b", text, re.IGNORECASE))
        }
        return min(positions, key=positions.__getitem__, default=None)
