"""The one exception that users see."""


class VkpulseError(Exception):
    """A failure that the user can act on. Its message is one line: the cause, then the remedy."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
