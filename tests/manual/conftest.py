from features.capture.conftest import capturer  # noqa: F401
