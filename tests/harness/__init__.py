"""What the client tests share: the server process, a port forwarder and the routes data set."""

from .forwarder import Forwarder
from .ports import free_port
from .routes import Routes
from .server import AZURITE_KEY, EMULATOR_KEY, WRONG_KEY, Server, binary

__all__ = ["AZURITE_KEY", "EMULATOR_KEY", "WRONG_KEY", "Forwarder", "Routes", "Server", "binary", "free_port"]
