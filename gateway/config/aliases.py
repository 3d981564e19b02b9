"""A model's name may stand for another model, and may carry a mode."""

from gateway.config.loading import Config

# Ollama has real tags of this name, as in codellama:code.
_NOT_A_SUFFIX = ("code",)


def resolve_alias(config: Config, name: str) -> tuple[str, str | None]:
    if alias := config.settings.aliases.get(name):
        return alias.model, alias.mode and config.modes[alias.mode].name
    model, _, suffix = name.rpartition(":")
    if model and (mode := config.modes.find(suffix)):
        if suffix in config.settings.listed_modes or (suffix == mode.name and suffix not in _NOT_A_SUFFIX):
            return model, mode.name
    return name, None
