"""The Bellman operator: one protocol, and an implementation for each way of holding a model."""

from bellwright.operators.protocol import Backup, Bellman, Operator, Preconditioner, Range, Rounding, Space, Sweep

__all__ = ["Backup", "Bellman", "Operator", "Preconditioner", "Range", "Rounding", "Space", "Sweep"]
