from capture.conftest import studio  # noqa: F401
