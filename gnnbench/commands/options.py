"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    Path | None,
    Option(metavar="DIR", help="Raw files in PyG's layout, only read; nothing is then downloaded. Or GNNBENCH_DATA."),
]
Out = Annotated[Path, Argument(metavar="OUT", help="The output folder of `run`.", show_default=False)]
MovedModels = Annotated[
    str | None, Option(metavar="LIST", help="Your model files, if they have moved: ./my.py:MyNet,...")
]
MovedBenchmarks = Annotated[
    list[str] | None, Option("--benchmark", metavar="FILE.yaml", help="Your benchmark file, if its data has moved.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, or cuda:0,1 for some of the GPUs.")]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="[MODEL.]KEY=VALUE[,VALUE...]",
        help="Fix a hyperparameter, or ablate edges or features; each value gives a row.",
    ),
]
