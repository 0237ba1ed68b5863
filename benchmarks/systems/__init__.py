"""One module per system, with each workload written as an expert user of that system would.

A module's `BUILDERS` maps a workload's `task` to a function from the workload to the call to time.
"""

__all__: list[str] = []
