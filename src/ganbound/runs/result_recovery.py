"""A training run that was finished, and has lost its `result.json`.

Its training state is deleted by then, so resuming it would train from the start.
"""

from ganbound.errors import InputError
from ganbound.storage.files import write_atomic
from ganbound.storage.run_directory import (
    FILE_LIST,
    REPORT_FILE,
    RESULT_BACKUP_FILE,
    RESULT_FILE,
    STATE_DIRECTORY,
    RunDirectory,
    read_file_list,
)

_COMMITTED_FILES = RESULT_BACKUP_FILE, REPORT_FILE, "candidates.csv", "images.csv"


def has_lost_result(directory: RunDirectory) -> bool:
    if directory.is_finished:
        return False
    own_files = read_file_list(directory.path / FILE_LIST)
    if own_files:
        return RESULT_BACKUP_FILE in own_files
    # Format 1 has no list. It wrote the tables before `result.json`, and deleted the state after.
    has_state = any((directory.path / STATE_DIRECTORY).glob("*.safetensors"))
    return not has_state and any((directory.path / name).exists() for name in _COMMITTED_FILES)


def restore_result(directory: RunDirectory) -> None:
    """The same networks have the same ranking, so it is copied and not computed again."""
    names = [RESULT_BACKUP_FILE, *sorted(read_file_list(directory.path / FILE_LIST))]
    required_names = [n for n in names if n == RESULT_BACKUP_FILE or n.startswith("checkpoints/")]
    if missing_names := [n for n in required_names if not (directory.path / n).exists()]:
        raise InputError(
            f"{directory.path} has finished training, but {RESULT_FILE} and {missing_names[0]} are "
            f"missing. Restore them. To rank its remaining checkpoints, pass {directory.path} to "
            "`audit` as a candidate. To train again, use another --out."
        )
    write_atomic(directory.path / RESULT_FILE, (directory.path / RESULT_BACKUP_FILE).read_bytes())
