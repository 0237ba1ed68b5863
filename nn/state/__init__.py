"""A module's state: how its parameters, buffers and submodules are found, replaced and loaded."""

__all__: list[str] = []
