import pytest
import typer
from typer.testing import CliRunner

from gnnbench.commands.new import new as new_command
from gnnbench.data.prepare import prepare
from gnnbench.spec.catalog import load_benchmark


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Write the frames as CSV files, run `gnnbench new`, and prepare the benchmark file that it wrote."""
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(new_command)

    def new(line="", **frames):
        for name, frame in frames.items():
            frame.to_csv(f"{name}.csv", index=False)
            line += f" --{name} {name}.csv"
        new.said = CliRunner().invoke(app, f"new.yaml --force {line}", catch_exceptions=False).stdout
        return prepare(load_benchmark("new.yaml"), None)

    return new
