"""The effects that a compiled function repeats on every call.

host_callbacks.py   `ag.host`, whose callbacks run before the program
printing.py         `print`, which becomes a step of the program
"""

__all__: list[str] = []
