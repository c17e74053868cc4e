import shutil
import textwrap
from pathlib import Path
from typing import Annotated

import typer

COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def doctor(
    out: Annotated[Path, typer.Option(envvar="GNNBENCH_OUT", help="The output folder to check.")] = Path(
        "gnnbench-out"
    ),
    data: Annotated[Path | None, typer.Option(envvar="GNNBENCH_DATA", help="The data folder to check.")] = None,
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
