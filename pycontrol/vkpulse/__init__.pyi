# What __init__.py imports on first use, for type checkers and editors.
from vkpulse.api import Event as Event
from vkpulse.api import Program as Program
from vkpulse.api import connect as connect
from vkpulse.api import launch as launch
from vkpulse.api import snapshot as snapshot
from vkpulse.errors import VkpulseError as VkpulseError
from vkpulse.features.barriers.session import BarrierCheck as BarrierCheck
from vkpulse.features.barriers.session import check_barriers as check_barriers
from vkpulse.features.bench.session import Bench as Bench
from vkpulse.features.bench.session import bench as bench
from vkpulse.features.capture.tool import Capture as Capture
from vkpulse.features.diff.findings import diff as diff
from vkpulse.features.explain.session import Explainer as Explainer
from vkpulse.features.explain.session import explain as explain
from vkpulse.features.profile.analysis import analyse as analyse
from vkpulse.gpu.snapshot import Snapshot as Snapshot
from vkpulse.gpu.snapshot import open_snapshot as open_snapshot
from vkpulse.target.selector import Selector as Selector
from vkpulse.trace import Trace as Trace
from vkpulse.trace import open_trace as open_trace
from vkpulse.trials import TrialResult as TrialResult
from vkpulse.trials import lines as lines
from vkpulse.trials import replace as replace

__version__: str
