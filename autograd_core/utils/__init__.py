"""Helpers with no knowledge of differentiation. `nn` and `optim` may import them too."""

__all__: list[str] = []
