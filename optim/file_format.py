"""Every string that format version 1 stores in an optimizer state or a checkpoint.

Users' files contain these strings, so none may change, whatever the code around it is called. A
file also stores the public names of layer, loss, penalty and optimizer classes, and of their
numeric attributes. `tests/fixtures/format_v1/` holds files that check all of them.
"""

from typing import Final

# ---- Keys of Optimizer.state_dict(), such as "Adam.0.lr" and "Adam.0.3.slot1" ----

GROUP_PREFIX: Final = "{optimizer}.{group_index}"  # then ".", and a hyperparameter's name
LR_KEY: Final = "{group}.lr"
SCHEDULE_STEP_COUNT_KEY: Final = "{group}.scheduled_steps"
NO_SCHEDULE: Final = -1  # the value under that key for a constant learning rate
STEP_COUNT_KEY: Final = "{group}.{parameter_index}.steps"
SLOT_KEY: Final = "{group}.{parameter_index}.slot{slot}"
DAMPING_NAME: Final = "damping"  # of HessianFree
DIRECTION_NAME: Final = "direction"  # of HessianFree

# ---- Sections of a checkpoint's arrays, whose keys are "section/name" ----

MODEL_SECTION: Final = "model"
OPTIMIZER_SECTION: Final = "optimizer"
EXTERNAL_PARAMETERS_SECTION: Final = "others"
BEST_WEIGHTS_SECTION: Final = "best"
HISTORY_SECTION: Final = "history"
PROBE_BATCH_SECTION: Final = "probe_batch"  # only if the data is a loader
# After an epoch that was cut short: all sections as they were at its last step, and these two.
UNFINISHED_SECTION: Final = "unfinished"
ACCUMULATOR_SECTION: Final = "accumulator"
INITIAL_WEIGHTS_SECTION: Final = "initial_weights"

# ---- Fields of a checkpoint's JSON metadata ----

INITIAL_CONFIG_FIELD: Final = "first_setup"
CURRENT_CONFIG_FIELD: Final = "setup"
RNG_STATE_FIELD: Final = "random"
HISTORY_NAMES_FIELD: Final = "names"
SECONDS_FIELD: Final = "seconds"
STEP_COUNT_FIELD: Final = "steps"
WEIGHT_CHANGE_FIELD: Final = "weight_change"
COMPILE_STATE_FIELD: Final = "compiled"  # a list, in the order of the fields of CompileState
STOP_CALLBACKS_FIELD: Final = "stopped_by"
PROBE_FIELD: Final = "probe"  # a file without it has legacy fingerprints
DEVICE_FIELD: Final = "device"
# After an epoch that was cut short: the fields as they were at its last step, and these two.
UNFINISHED_FIELD: Final = "unfinished"
POSITION_FIELD: Final = "position"
ACCUMULATOR_FIELD: Final = "accumulator"

# ---- Keys of the probe's results, besides LOSS_KEY and PENALTY_KEY ----

PROBE_OUTPUTS_KEY: Final = "the model's output"
PROBE_EVALUATION_KEY: Final = "the model's output in evaluation mode"
PROBE_GRADIENT_KEY: Final = "the gradient"
PROBE_METRIC_KEY: Final = "the metric {name}"
PROBE_UPDATE_KEY: Final = "the optimizer's update"
PROBE_SCHEDULE_KEY: Final = "the schedule of group {group_index}"
PROBE_SCHEDULE_SUM_KEY: Final = "the sum of the past learning rates of group {group_index}"

# ---- Keys of a configuration, which must match for a checkpoint to be resumed ----

MODEL_KEY: Final = "the model"
LAYER_KEY: Final = "layer {path}"
LOSS_KEY: Final = "the loss"
PENALTY_KEY: Final = "the penalty"
OPTIMIZER_KEY: Final = "the optimizer"
GROUP_KEY: Final = "{name} of group {group_index}"  # name is a key of param_groups[group_index]
DATA_KEY: Final = "the data"
VALIDATION_KEY: Final = "the validation data"
HISTORY_NAMES_KEY: Final = "what is recorded"
BEST_WEIGHTS_CRITERION_KEY: Final = "what picks the best weights"
EVALUATION_MODE_KEY: Final = "the list of layers in evaluation mode"  # only if there are any
BATCH_SIZE_KEY: Final = "batch_size"
SHUFFLE_KEY: Final = "shuffle"
MAX_GRAD_NORM_KEY: Final = "max_grad_norm"
# Hyperparameters are under "model.0.p", "loss.margin" and so on.
MODEL_PREFIX: Final = "model"
LOSS_PREFIX: Final = "loss"
PENALTY_PREFIX: Final = "penalty"
USER_OP_LOSS_CONFIG: Final = {"loss.settings": 0}  # added if the loss is a result of ag.define_op

# ---- Fingerprints, which are the values of a configuration ----

TRAINABLE_TENSOR: Final = "learned"
USER_FUNCTION: Final = "a user-defined function"
NAN: Final = "nan"
SCHEDULE: Final = "{fingerprint} from {initial_lr:.6g}"
ARRAYS: Final = "{size:,} numbers with checksum {checksum:08x}"
BATCH_OPTIONS: Final = (
    " in batches of {batch_size} with shuffle={shuffle}, "
    "drop_last={drop_last} and transform={transform}"
)
LOADER: Final = "{class_name} of {batch_count} batches"
LOADER_ARRAYS: Final = " from arrays with checksum {checksum:08x}"
UNKNOWN_BATCH_COUNT: Final = "some"

STEP_SCHEDULE_NAME: Final = "step"
COSINE_SCHEDULE_NAME: Final = "cosine"
WARMUP_SCHEDULE_NAME: Final = "warmup"

# The results of ag.recompute, ag.fused and ag.define_op.
RECOMPUTED_FUNCTION: Final = "{name}(True)"
RECOMPUTED_MODULE_NAME: Final = "forgetful"
FUSED_FUNCTION: Final = "{name}()"
USER_OP: Final = "UserOp({name!r})"
ELEMENTWISE_USER_OP: Final = "ElementwiseUserOp({name!r})"

# The library's own functions have fixed fingerprints, so that editing one does not invalidate
# checkpoints, not even legacy ones, which have the numeric constants in a function's bytecode. The
# numbers are arbitrary labels: add a new function as "name()". Each key is a public namespace.
LIBRARY_FUNCTIONS: Final = {
    "autograd_core": (
        "arange(False)",
        "array()",
        "avg_pool(1, -1, 0, True, 0, False, True)",
        "conv(False, 2, 0.0, 1, 0, 1, 1)",
        "conv_transpose(True, 2, 0, 1, 1, 0, 0, 1, 1)",
        "cross_entropy(1, 1.0, True)",
        "eye(False)",
        "full(False)",
        "linear(0.0)",
        "log_softmax()",
        "logsumexp()",
        "max_pool(-1, 0, 1, False)",
        "ones(False)",
        "pick()",
        "relu()",
        "sigmoid()",
        "softmax()",
        "softplus()",
        "windows(1, 0, 1, 0)",
        "zeros(False)",
    ),
    "nn": ("accuracy()", "confusion_matrix(1, 2)", "entropy(0, 1, 0.01, -1)", "zero_one_loss()"),
    "nn.data": ("one_hot(0, 1)", "pad_sequences(1, 0, 0, True)"),
    "nn.data.Standardizer": ("inverse()",),
    "nn.data.augment": (
        "flip(-1, -2, 1, 2, 0.5, -1)",
        "rotate(0, True, False, 1, 15.0, 0)",
        "shift(0, 2, -2, 1, 2, 0)",
        "thicken(0, 1, 2, 1, 0.5)",
    ),
    "nn.data.features": (
        "color_histogram(1, -1, -2, -3, 8, -3)",
        "hog(-2, -3, 1, 2, -1, 8, 9, 1)",
        "polar(-1)",
        "polynomial(0, 1, -1, 2, False, 1000000)",
    ),
    "nn.functional": (
        "adaptive_avg_pool2d(2, -2, 1, True)",
        "avg_pool1d(1)",
        "avg_pool2d(2)",
        "batch_norm(1, 2, False, 0.1, 1e-05)",
        "binary_cross_entropy(1, 0, -100.0)",
        "binary_cross_entropy_with_logits(1)",
        "conv1d(2, 0, 1)",
        "conv2d(2, 0, 2)",
        "conv3d(2, 0, 3)",
        "conv_transpose1d(2, 0, 1)",
        "conv_transpose2d(2, 0, 2)",
        "cross_entropy(1, 2, 0, -1, 0.0)",
        "drop_connect(0, -1, 0.5)",
        "dropout(0.5)",
        "dropout2d(4, 2, 1, 0.5)",
        "elu(0, 1.0)",
        "embedding()",
        "fractional_max_pool2d(2, -2, True, 1, -1, 0.5)",
        "gelu(0.5, 1, 2, 0.044715, 0, 3.141592653589793)",
        "group_norm(1, 2, 1e-05)",
        "hinge_loss(1, 0, 1.0)",
        "huber_loss(0, 0.5, 1.0)",
        "kl_div(0, 1, False)",
        "l1_loss()",
        "layer_norm(0, 1e-05)",
        "leaky_relu(0, 0.01)",
        "lecun_tanh(1.7159, 0.6666666666666666)",
        "linear()",
        "log_softmax()",
        "max_pool1d(1)",
        "max_pool2d(2)",
        "maxout(1, -1)",
        "mse_loss()",
        "nll_loss(0.0)",
        "normalize(True, 1, 2.0, 1, 1e-12)",
        "prelu(1, 2, -1)",
        "relu()",
        "sigmoid()",
        "silu()",
        "softmax()",
        "softplus(1, 1.0, 20.0)",
        "stochastic_depth(1)",
    ),
    "optim.Run": ("stop(True)",),
}
