"""The ops of neural networks, which NumPy lacks.

Checkpoints fingerprint a function that serves as a layer or a loss by its name and its numeric
literals, so changing either in a public function here makes existing checkpoints incompatible.
"""

__all__: list[str] = []
