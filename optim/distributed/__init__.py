"""Data-parallel training: each process, called a rank, computes on a shard of every batch.

`optim` exports the one public name, `DataParallel`.

data_parallel.py   `DataParallel`
environment.py     what the launcher has started, and each rank's share of the CPU cores
communicator.py    all use of MPI: collectives that never wait for a rank that will not join
all_reduce.py      one all-reduce for many arrays, eager or compiled
batch_norm.py      the sum through which batch normalization sees the global batch
sharding.py        a rank's rows of a batch, and its random stream
shard_plan.py      whether `fit` may shard a batch without changing the result
step.py            a step of `fit`, with the loss of the global batch
loop.py            the loop of `fit`, in which the ranks take every decision collectively
"""

__all__: list[str] = []
