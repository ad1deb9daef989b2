"""The callback interface for progress reports."""


class Progress:
    """Receives progress events and ignores them. Subclass it to display them."""

    def say(self, message: str) -> None:
        """Receive a message for the user, such as the resolved settings or a skipped file."""

    def update(self, task: str, fraction: float, seconds_left: float | None = None) -> None:
        """Receive a progress update.

        Args:
            task: The name of the current task.
            fraction: The completed fraction of the work, 0..1.
            seconds_left: The estimated remaining time, or None if it is unknown.
        """
