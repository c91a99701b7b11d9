from tests.values.conftest import launching, triton  # noqa: F401 - fixtures
