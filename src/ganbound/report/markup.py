"""Text as HTML in which a candidate's name stays in one piece."""

import re
from collections.abc import Mapping

from markupsafe import Markup

_SEGMENT = Markup('<span class="identifier">{}</span>')


def mark_name(name: str) -> Markup:
    """A name may break after a slash. A segment that exceeds a line also breaks after "_"."""
    segments = (re.split(r"(?<=_)", segment) for segment in re.split(r"(?<=/)", name) if segment)
    return Markup().join(_SEGMENT.format(Markup("<wbr>").join(words)) for words in segments)


def mark_prose(text: str, names: Mapping[str, str]) -> Markup:
    """Escape `text`, and mark up `names`, command-line options and text in backticks.

    `names` maps each name to what is displayed for it.
    """
    # A single word needs no markup, and may also be an ordinary word of `text`.
    compound_names = sorted((n for n in names if n and not n.isalnum()), key=len, reverse=True)
    name_pattern = "|".join(map(re.escape, compound_names)) or "(?!)"
    pattern = rf"(?<!\w)({name_pattern})(?!\w)|`([^`]+)`|(?<!\S)(--[a-z][a-z-]*)"
    html, position = Markup(), 0
    for match in re.finditer(pattern, text):
        name, quoted, option = match.groups()
        element = (
            mark_name(names[name]) if name else Markup("<code>{}</code>").format(quoted or option)
        )
        html += Markup.escape(text[position : match.start()]) + element
        position = match.end()
    return html + text[position:]
