from gnnbench.spec.benchmark import Task
from gnnbench.tasks.base import DeviceData
from gnnbench.tasks.graph import GraphData
from gnnbench.tasks.link import LinkData
from gnnbench.tasks.node import NodeData

TASKS: dict[Task, type[DeviceData]] = {"node": NodeData, "graph": GraphData, "link": LinkData}
