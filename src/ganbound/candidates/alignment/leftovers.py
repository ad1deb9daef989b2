"""Outputs that an earlier run of a model left in the directory that a later run wrote to."""

from collections.abc import Sequence
from contextlib import suppress
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path
from typing import override

from ganbound.images.matching import format_examples

# Files are from two runs if a pause exceeds this, and this multiple of every other pause.
_MIN_PAUSE_SECONDS = 600
_MIN_PAUSE_RATIO = 20


class _ImageLinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: set[str] = set()

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "img" and (link := dict(attrs).get("src")):
            self.links.add(link.replace("\\", "/"))


def find_unlisted_files(directory: Path, file_names: Sequence[str]) -> list[str]:
    """Return those of `file_names`, relative to `directory`, that its results page omits.

    The test scripts of CycleGAN and CUT rewrite index.html beside images/, and delete no image.
    A page that lists none of the files describes another set of outputs.
    """
    parser = _ImageLinkParser()
    with suppress(OSError):
        parser.feed((directory.parent / "index.html").read_text("utf-8", errors="replace"))
    unlisted = [name for name in file_names if f"{directory.name}/{name}" not in parser.links]
    return unlisted if len(unlisted) < len(file_names) else []


def describe_older_files(directory: Path, file_names: Sequence[str]) -> str:
    """Return a note if some of `file_names` were written long before the others, or ""."""
    try:
        times = sorted(((directory / name).stat().st_mtime, name) for name in file_names)
    except OSError:  # The names are not files, as for slices.
        return ""
    pauses = [later - earlier for (earlier, _), (later, _) in pairwise(times)]
    *_, second_longest, longest = [0.0, 0.0, *sorted(pauses)]
    if longest < max(_MIN_PAUSE_SECONDS, _MIN_PAUSE_RATIO * second_longest):
        return ""
    older_names = sorted(name for _, name in times[: pauses.index(longest) + 1])
    return (
        f"{len(older_names)} of {len(times)} outputs were written {longest / 3600:.1f} hours "
        f"before the others ({format_examples(older_names)}). If they are leftovers of another "
        "model, delete them."
    )
