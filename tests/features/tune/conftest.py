import os
from unittest import mock

import pytest

import vkpulse
from features.bench.conftest import write  # noqa: F401
from support.drivers import system_driver
from vkpulse.gpu.child import Child


@pytest.fixture
def tune():
    """With the validation layer watching every child process."""

    def tuned(*subjects, driver=None, **options):
        driver, printed, close = driver or system_driver(), [], Child.close

        def closing(child):
            printed.append(child.output())
            return close(child)

        environment = driver.environment(None, validate=driver.has_validation)
        with mock.patch.dict(os.environ, environment), mock.patch.object(Child, "close", closing):
            # So much time that no search ends for want of it.
            result = vkpulse.tune(*subjects, **{"seconds": 1000, "floor": 0.3} | options)
        assert [line for line in "".join(printed).splitlines() if "Validation" in line] == []
        return result

    with mock.patch("vkpulse.features.tune.search._MEASURING_SECONDS", (0.5, 0.5)):
        yield tuned
