"""The reports that go with each model's run. The folder's are out of date during a run, or after a killed one."""

from functools import cached_property
from pathlib import Path

from gnnbench.report.formats import LEADERBOARD, PAGE, render
from gnnbench.report.results import Results


class Summary:
    def __init__(self, folder: Path, results: Results) -> None:
        self._folder, self._results = folder, results
        self.leaderboard = render(results, "csv").encode()

    @cached_property
    def page(self) -> bytes:
        """Drawing a page takes seconds, so the folder's is used if it was written after today's leaderboard."""
        table, page = self._folder / LEADERBOARD, self._folder / PAGE
        written_since = table.is_file() and page.is_file() and page.stat().st_mtime >= table.stat().st_mtime
        if written_since and table.read_bytes() == self.leaderboard:
            return page.read_bytes()
        return render(self._results, "html").encode()
