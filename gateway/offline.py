"""The public name of the engine without a server."""

from gateway.engine.offline import Offline, SimulatedModels, placeholder_reply

__all__ = ["Offline", "SimulatedModels", "placeholder_reply"]
