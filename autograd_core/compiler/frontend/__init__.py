"""The frontend: from a Python call to a graph, and to the guards under which that graph is valid.

traced_array.py    `Traced`, which stands for an ndarray and forwards NumPy calls to its trace
python_numbers.py  Python's arithmetic on traced `int` and `float` values
recorder.py        the state of a trace: its builder, inputs and checks
*_lowering.py      NumPy functions and indexing as IR values
tracer.py          `Trace`, which chooses how to record each call, and `trace_function`
trace_session.py   one traced call of a user's function, with its tensors and Python state
guards/            the checks that this Python state is unchanged
specialization.py  an executable, its guards, and the exchange of arrays with tensors
"""

__all__: list[str] = []
