from features.capture.conftest import studio  # noqa: F401
