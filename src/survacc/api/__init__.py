"""The ways in: signatures, namespaces, and one driver for frames, expressions and arrays."""
