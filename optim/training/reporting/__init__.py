"""The loss and the metrics of an epoch: those of the whole data set, whatever the batch size.

metric_accumulator.py   reduces an epoch's batches to one value per name
loss_traits.py          what a loss declares about its reduction
data_set_loss.py        the value of a loss that declares nothing
batch_records.py        buffered batches, and their concatenation
"""

__all__: list[str] = []
