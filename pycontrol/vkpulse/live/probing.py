"""Has probes put into a kernel, for the view. The feed brings the results."""

from collections.abc import Callable
from contextlib import closing, suppress

from vkpulse.errors import VkpulseError
from vkpulse.live.errand import Errand
from vkpulse.live.state import Activity, Notice
from vkpulse.trace.tables import Kernel


class Prober(Errand):
    def _run(self, endpoint: str, kernel: Kernel, post: Callable[[Notice | Activity], object]) -> None:
        from vkpulse.features.lines.substitutes import Probing
        from vkpulse.substitution.running import Swapping
        from vkpulse.target.inquiry import ProgramEndedError
        from vkpulse.target.selector import Selector

        def tell(text: str) -> None:
            post(Notice(text[0].upper() + text[1:], is_failure=True, lasts=True))

        post(Activity(f"Measuring the lines of {kernel.name}. Press i again to stop."))
        swapping = Swapping(Selector(kernel.id), 0, Probing(), tell)
        try:
            with closing(swapping.order_at(endpoint, self._keys)) as order, suppress(ProgramEndedError):
                swapping.follow(order, lambda: not self._withdrawn.is_set())
        except (VkpulseError, OSError) as error:
            tell(str(error))
        post(Activity(""))
