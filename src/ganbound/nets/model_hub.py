"""Locating a pretrained model: a local directory, the Hugging Face cache, or a download."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from ganbound.errors import InputError

MODELS = {"dinov2-small": "facebook/dinov2-small", "resnet-50": "microsoft/resnet-50"}
# Pinned, so that an upstream change cannot alter results.
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
CONNECT_TIMEOUT_SECONDS = 10.0


class ModelUnavailableError(InputError):
    """The model is neither on disk nor downloadable."""


def fetch_model(name: str, on_download: Callable[[str], None] = lambda _: None) -> Path:
    """Return the directory that holds the model's `CONFIG_FILE` and `WEIGHTS_FILE`.

    Args:
        name: A key of `MODELS`, a Hugging Face repository ID or a local directory.
        on_download: Called with the repository ID before a download starts.
    """
    repository = MODELS.get(name, name)
    if Path(repository).is_dir():
        return Path(repository)
    import huggingface_hub as hub

    revision = REVISIONS.get(repository)

    def download_files(local_files_only: bool) -> Path:
        paths = [
            hub.hf_hub_download(
                repository, file, revision=revision, token=False, local_files_only=local_files_only
            )
            for file in (CONFIG_FILE, WEIGHTS_FILE)
        ]
        return Path(paths[0]).parent

    try:
        # With telemetry, even a cache lookup can send a request, to build its user agent.
        with _configure_hub():
            with suppress(FileNotFoundError):
                return download_files(local_files_only=True)
            url = hub.hf_hub_url(repository, CONFIG_FILE, revision=revision)
            _call_with_timeout(
                lambda: hub.get_hf_file_metadata(url, token=False, timeout=CONNECT_TIMEOUT_SECONDS)
            )
            on_download(repository)
            return download_files(local_files_only=False)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = next(iter(str(error).splitlines()), type(error).__name__).rstrip(".")
        raise ModelUnavailableError(
            f"{repository} is not a directory, is not cached and cannot be downloaded ({cause})."
        ) from None


def _call_with_timeout(function: Callable[[], object]) -> None:
    """A socket timeout covers neither name resolution nor redirects, so use a daemon thread."""
    future: Future[object] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_function, daemon=True)
    thread.start()
    thread.join(CONNECT_TIMEOUT_SECONDS)
    if not future.done():
        raise TimeoutError(f"no response within {CONNECT_TIMEOUT_SECONDS:g} s")
    future.result()


@contextmanager
def _configure_hub() -> Iterator[None]:
    """Disable telemetry and progress bars, and restore the caller's settings afterwards."""
    from huggingface_hub import constants
    from huggingface_hub.utils.tqdm import disable_progress_bars

    was_disabled = constants.HF_HUB_DISABLE_TELEMETRY
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        with disable_progress_bars():
            yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = was_disabled
