"""Guards: the conditions under which a trace stays valid, and the detection of what breaks them.

guards.py          one class for each type of Python state: read, compare and restore it
codegen.py         compiles the guards of a trace into one expression
discovery.py       finds the state reachable from a function
bytecode.py        the names that a code object reads and writes
aliasing.py        rejects a call whose writes would alias otherwise than they did in the trace
code_origin.py     classifies code as the user's, this library's, pure or unknown
executed_code.py   records the code that runs during a trace
call_hooks.py      delivers call events from the interpreter
closed_calls.py    calls into the engine that need no observation
foreign_calls.py   accepts, guards or rejects each call into another library
state_changes.py   attributes changes of state to the function or to other threads
"""

__all__: list[str] = []
