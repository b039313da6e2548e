"""A language server for `.bot` files. Only `server` knows the protocol."""
