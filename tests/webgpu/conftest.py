from tests.command.conftest import tilemul  # noqa: F401 (a fixture)
