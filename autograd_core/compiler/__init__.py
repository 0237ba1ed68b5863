"""The compiler. Its IR has arrays and no derivatives: a backward pass is traced like other code.

Its layers, lowest first. Each imports only those above it in this list.

  ir/                  the target-neutral graph of array values, with its printer and verifier
  passes/              target-independent rewrites, fusion, in-place updates, buffer assignment
  backends/            the `Backend` and `Executable` protocols; `cpu/` implements them with LLVM
  pipeline.py          `compile_graph(graph, backend)`, and the order of the passes
  frontend/            `trace_function(function, inputs)`, guards, and the binding of tensors
  host_target.py       the backend for this process
  executable_cache.py  the cache of all executables, and its limit in bytes
  function_guard.py    the guards of `ag.fused` and `ag.accelerated`
  diagram_hook.py      the function, registered by a higher layer, that draws kernels
  api.py               `ag.compile`
  eager.py             eager kernels and `ag.accelerated`
  fused.py             `ag.fused`, with its op in fused_op.py and its executables in partition.py
  entry_points.py      the functions that import the rest on first use

Importing this package loads none of them, so LLVM is loaded only when it is needed.
"""

__all__: list[str] = []
