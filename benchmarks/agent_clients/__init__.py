"""Real coding agents, driven through the gateway by a scripted model. See docs/agents.md."""
