"""The tasks, by the names that benchmark files give them."""

from gnnbench.spec.benchmark import TaskName
from gnnbench.tasks.base import Task
from gnnbench.tasks.graph import GraphTask
from gnnbench.tasks.link import LinkTask
from gnnbench.tasks.node import NodeTask

TASKS: dict[TaskName, type[Task]] = {"node": NodeTask, "graph": GraphTask, "link": LinkTask}
