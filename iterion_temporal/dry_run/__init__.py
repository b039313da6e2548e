"""Try a bot with stand-in results: the real engine, and no server, key or effect."""
