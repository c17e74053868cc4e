"""Messages for the person, on standard error. Their text is never read as markup."""

from rich.console import Console

CONSOLE = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    CONSOLE.print(message)


def warn(message: str) -> None:
    CONSOLE.print(message, style="bold red")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
