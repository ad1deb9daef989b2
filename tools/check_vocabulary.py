"""Report names, comments and docstrings that break the naming rule in CONTRIBUTING.md.

python tools/check_vocabulary.py PATH...
"""

import ast
import io
import re
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path

# Everyday word -> standard term. Rejected in names, comments and docstrings.
REPLACEMENTS = {
    "arena": "datasets",
    "contest": "task",
    "entrant": "candidate spec",
    "examiner": "estimator",
    "familiarity": "novelty",
    "folder": "directory",
    "gate": "admissibility check",
    "judge": "score or evaluate",
    "judged": "scored or evaluated",
    "jury": "evaluator",
    "lane": "thread",
    "leader": "best candidate",
    "lens": "preprocessor",
    "lineup": "plan",
    "mosaic": "nearest-patch reference",
    "nursery": "factory",
    "opener": "loader",
    "patience": "timeout",
    "rival": "baseline",
    "sketch": "grid features",
    "stray": "out of range",
    "student": "consistency model",
    "testimony": "evaluation",
    "wanted": "expected",
    "workshop": "context",
    "yardstick": "supervised baseline",
    "zoo": "trained models",
}
# Rejected in names only: prose has a standard use for each ("in place", "at most").
NAME_REPLACEMENTS = REPLACEMENTS | {
    "admission": "normalization",
    "admit": "normalize",
    "aim": "target",
    "chance": "mean pairwise distance",
    "decide": "determine",
    "fewest": "min",
    "figure": "score or metric",
    "finding": "result",
    "least": "min",
    "most": "max",
    "need": "requirement or spec",
    "panel": "ensemble",
    "place": "index or path",
    "printed": "paper",
    "probe": "evaluation set",
    "race": "speed",
    "share": "fraction",
    "standing": "state",
    "survey": "statistics",
}
# The released interface, and terms that contain a rejected word.
ALLOWED_NAMES = {"figures", "patience", "real_folders", "rich_help_panel", "share"}
ALLOWED_TERMS = re.compile(r"least_squares|in_place|at_most|at_least|matplotlib_figure")
# One-word functions that Python, PyTorch, a framework or the released interface names.
CONVENTIONAL_FUNCTIONS = {
    *("audit", "compare", "demo", "export", "generate", "score", "select", "train", "translate"),
    *(
        "tune",
        "validate",
        "constraints",
        "candidate",
        "trial",
        "say",
        "main",
        "forward",
        "backward",
        "fit",
    ),
    *("update", "compute", "reset", "close", "submit", "shutdown", "to", "wrapper", "_apply"),
}
NOUN_DECORATORS = re.compile(r"property|fixture|setter|composite")


def split_words(text: str) -> list[str]:
    """Return the lower-case words of a snake_case or CamelCase name, or of prose."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def check_words(text: str, replacements: dict[str, str]) -> Iterator[str]:
    for word in split_words(ALLOWED_TERMS.sub(" ", text)):
        stems = (word, word.removesuffix("s"), word.removesuffix("es"))
        if stem := next((stem for stem in stems if stem in replacements), None):
            yield f"{word!r} is an everyday word; use {replacements[stem]!r}"


def get_defined_name(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.ClassDef():
            return node.name
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.Attribute(ctx=ast.Store()):
            return node.attr
        case ast.arg():
            return node.arg
    return None


def is_one_word_function(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.FunctionDef)
        and len(split_words(node.name)) == 1
        and not node.name.startswith("__")
        and node.name not in CONVENTIONAL_FUNCTIONS
        and not any(NOUN_DECORATORS.search(ast.unparse(d)) for d in node.decorator_list)
    )


def check_source(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and description of each violation in the Python text `source`."""
    for node in ast.walk(ast.parse(source)):
        line_number = getattr(node, "lineno", 1)
        if (name := get_defined_name(node)) and name not in ALLOWED_NAMES:
            for message in check_words(name, NAME_REPLACEMENTS):
                yield line_number, f"{name}: {message}"
        if is_one_word_function(node):
            yield line_number, f"{name}: a function is named with a verb and a noun"
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            # Text in backticks quotes a name, such as a stored file's.
            docstring = re.sub(r"`[^`]*`", "", ast.get_docstring(node) or "")
            for message in check_words(docstring, REPLACEMENTS):
                yield line_number, f"docstring: {message}"
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            for message in check_words(re.sub(r"`[^`]*`", "", token.string), REPLACEMENTS):
                yield token.start[0], f"comment: {message}"


def main() -> None:
    roots = [Path(argument) for argument in sys.argv[1:]]
    paths = [path for root in roots for path in (root.rglob("*.py") if root.is_dir() else [root])]
    violations = [
        f"{path}:{line_number}: {message}"
        for path in sorted(paths)
        for line_number, message in [
            *((1, f"path: {text}") for text in check_words(path.stem, NAME_REPLACEMENTS)),
            *sorted(check_source(path.read_text(encoding="utf-8"))),
        ]
    ]
    print("\n".join(violations) or f"Checked the vocabulary of {len(paths)} files.")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
