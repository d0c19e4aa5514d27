from cli.conftest import any_loader, shell  # noqa: F401
