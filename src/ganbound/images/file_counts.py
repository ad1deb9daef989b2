"""How many files of a set were found, used and skipped."""

from pydantic import BaseModel


class FileCounts(BaseModel):
    found: int
    used: int
    skipped: int
    # By file name, the reason for skipping it.
    skipped_files: dict[str, str]
