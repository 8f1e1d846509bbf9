"""The return value of a command."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CommandResult:
    success: bool  # The exit status is 0 if true, else 1.
    text: str  # Printed without --json.
    data: dict[str, Any]  # Printed with --json; may contain arrays and paths.
