from tests.registry.server import apicurio, stand_in  # noqa: F401
