"""The implementation of `optim.fit`. Its public names are exported by `optim`.

api.py                  `fit`: validates the arguments, and builds the loop
loop.py                 epochs, callbacks, validation and stopping
step.py                 one training step
step_runner.py          runs that step eagerly or compiled
compile_policy.py       decides what compile="auto" compiles
run.py, history.py      the state that callbacks see, and the result
data_source.py          the data, as validated batches, and a position in an epoch
reporting/              the loss and the metrics of an epoch
divergence.py           recovery from a non-finite loss
checkpoint.py           saving and resuming
fingerprint.py          the configuration that a checkpoint must match
probe.py                the behaviour that a checkpoint must match
isolation.py            extra calls of a user's code that leave no trace
library_callables.py    recognizes this library's own functions, by identity
progress.py             the progress bar
"""

__all__: list[str] = []
