import shutil
import textwrap
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def doctor(
    out: Annotated[Path, Option(metavar="DIR", envvar="GNNBENCH_OUT", help="Output folder.")] = Path("gnnbench-out"),
    data: Annotated[Path | None, Option(metavar="DIR", envvar="GNNBENCH_DATA", help="Data folder.")] = None,
) -> None:
    """Check the driver, GPUs, Triton's compiler, folders and data, and say how to fix each problem."""
    from gnnbench.doctor import examine

    findings = list(examine(out, data))
    width = max(shutil.get_terminal_size().columns - 24, 30)
    for finding in findings:
        lines = textwrap.wrap(finding.text, width, break_long_words=False, break_on_hyphens=False)
        level = typer.style(f"{finding.level:9}", COLOURS[finding.level])
        typer.echo(f"{level}{finding.subject:15}" + f"\n{'':24}".join(lines))
    raise typer.Exit(int(any(finding.level == "problem" for finding in findings)))
