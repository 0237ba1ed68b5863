"""micrograd."""

from micrograd.engine import Value


def build_scalar_step(workload):
    weights = workload.make_weights(Value)
    flat_weights = [w for layer in weights for neuron in layer for w in neuron]

    def run_step():
        for w in flat_weights:
            w.grad = 0
        workload.compute_loss(weights, Value, Value.relu).backward()

    return run_step


BUILDERS = {"scalar": build_scalar_step}
