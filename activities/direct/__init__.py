"""The `claw` backend: conversations held directly with a provider's API."""
