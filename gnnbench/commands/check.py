from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from gnnbench.commands.doctor import COLOURS
from gnnbench.commands.options import Assignments


class TaskName(StrEnum):
    node = "node"
    graph = "graph"
    link = "link"


def check(
    model: Annotated[str, Argument(help="Such as ./my.py:MyConv, package.module:MyNet, pyg:ChebConv or gcn.")],
    assignments: Assignments = None,
    transform: Annotated[
        str | None, Option(help="As in a suite: pyg:VirtualNode, or '{name: pyg:AddRandomWalkPE, walk_length: 8}'.")
    ] = None,
    task: Annotated[list[TaskName] | None, Option(help="Only this task. Default: all three.")] = None,
) -> None:
    """Try a model on tiny graphs: shapes, gradients, permutations, isolated nodes, leaks, and how it will run."""
    from gnnbench.checking import check as examine
    from gnnbench.spec.catalog import parse_yaml
    from gnnbench.spec.settings import parse_assignments

    entry = {"model": model, "transform": transform and parse_yaml(transform, "--transform")}
    findings = examine(entry, parse_assignments(assignments or []), [name.value for name in task or TaskName])
    heading = None
    for finding in findings:
        if heading != (heading := finding.heading):
            typer.echo(heading)
        text = finding.text.replace("\n", f"\n{'':29}")
        typer.echo(f"  {typer.style(f'{finding.level:9}', COLOURS[finding.level])}{finding.subject:18}{text}")
    ran = any(finding.level == "ok" for finding in findings)
    raise typer.Exit(int(not ran or any(finding.level == "problem" for finding in findings)))
