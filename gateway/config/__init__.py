"""The settings: their schema, and reading them."""

from gateway.config.loading import Config, build_config, is_loopback, load_config

__all__ = ["Config", "build_config", "is_loopback", "load_config"]
