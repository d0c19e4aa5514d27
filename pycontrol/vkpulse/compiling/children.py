"""Other names for what `vkpulse.children.running` holds."""

from vkpulse.children.running import Ending, Limits, Outcome, Running, Watcher, run_child, spare_memory

__all__ = ["Ending", "Limits", "Outcome", "Running", "Watcher", "run_child", "spare_memory"]
