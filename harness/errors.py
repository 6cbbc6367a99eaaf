class HarnessError(Exception):
    """Something that stops the command. The message is one line that names the cause and the fix."""

    exit_code = 1


class UsageError(HarnessError):
    exit_code = 2
