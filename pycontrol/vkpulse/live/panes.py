"""Which of the panes below the table have a tab, and which are on screen."""

from vkpulse.live.canvas import Pane
from vkpulse.live.state import Scene


class Panes:
    """The first is chosen at the start. It needs no tab where there is room to show it beside the chosen one."""

    def __init__(self, panes: list[Pane], scene: Scene) -> None:
        self.all = panes
        self.chosen = panes[0]
        self._unneeded = [pane for pane in panes if not pane.has_content(scene)]
        self._tabs = [pane for pane in panes if pane not in self._unneeded]

    def offers(self, pane: Pane) -> bool:
        return pane in self.all and pane not in self._unneeded

    def choose(self, pane: Pane) -> None:
        self.chosen = pane
        if pane in self._unneeded:
            self._unneeded.remove(pane)

    def next(self, step: int) -> Pane:
        return self._tabs[(self._tabs.index(self.chosen) + step) % len(self._tabs)]

    def take_in(self, scene: Scene) -> bool:
        """Offers those that now have something to show, and says whether there are any."""
        before, self._unneeded = self._unneeded, [pane for pane in self._unneeded if not pane.has_content(scene)]
        return before != self._unneeded

    def arrange(self, *, has_room_for_two: bool) -> None:
        self._tabs = tabs = [pane for pane in self.all[int(has_room_for_two) :] if self.offers(pane)]
        if self.chosen not in tabs:
            self.chosen = tabs[0]
        for pane in self.all:
            pane.tabs = tuple(tab.TAB for tab in tabs) if pane in tabs else ()
            pane.display = pane is self.chosen or (pane not in tabs and self.offers(pane))
            pane.set_class(pane is self.chosen, "chosen")
