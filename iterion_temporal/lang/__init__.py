"""Source text to a checked program. Nothing here imports Temporal or a provider."""
