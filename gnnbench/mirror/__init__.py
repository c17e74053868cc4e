"""The ledger's mirror in MLflow. Importing this package does not import MLflow."""

from gnnbench.mirror.process import mirroring

__all__ = ["mirroring"]
