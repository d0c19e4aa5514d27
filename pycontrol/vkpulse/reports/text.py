"""`vkpulse.text`, under the name by which the reports and the live view know it."""

from vkpulse.text import counted, duration, grid, number, percent, printable, size

__all__ = ["counted", "duration", "grid", "number", "percent", "printable", "size"]
