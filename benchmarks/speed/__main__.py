import typer

from benchmarks.speed.compare import main

typer.run(main)
