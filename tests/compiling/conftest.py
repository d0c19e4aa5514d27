from commands.conftest import any_loader, shell  # noqa: F401
