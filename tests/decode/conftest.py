from tests.registry.server import stand_in  # noqa: F401
