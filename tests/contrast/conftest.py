from tests.gate.reuse.conftest import fake  # noqa: F401
