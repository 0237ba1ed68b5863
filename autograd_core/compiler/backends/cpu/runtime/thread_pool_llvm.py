"""The LLVM IR of the thread pool. `thread_pool` specifies the protocol."""

from __future__ import annotations

from typing import NamedTuple

from .llvm_snippets import format_pointer, format_python_api, format_word_load

IDLE, SLEEPING, BUSY, AWAITED = range(4)  # a worker's state; any larger value is a job pointer

# The word indices of a slot's fields. The range, which all threads update, has its own cache line.
STATE, WAKE_LOCK, DONE_LOCK, TEAM_SIZE = range(4)
NEXT_CHUNK, END_CHUNK = 16, 17
SLOT_WORDS = 32
THREAD_COUNT = TEAM_SIZE  # in slot 0, the maximum size of a team

MAX_SPIN_COUNT = 8192  # about 150 µs, which spans the Python code between two training steps
SPINS_PER_YIELD = 512


class JobHeader(NamedTuple):
    """The first words of a job. `ParallelAxis` and `encode_job` describe them."""

    kernel_address: int
    chunk_count: int
    block_count: int
    granularity: int
    length_index: int
    result_stride: int  # in bytes
    cycles: int
    threshold_address: int
    argument_count: int


class _SpinHint(NamedTuple):
    declaration: str = ""
    call: str = ""


_X86_PAUSE = _SpinHint("declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()")
# YIELD is a no-op on most Arm cores, whereas ISB delays about as long as x86's PAUSE.
_ARM_ISB = _SpinHint("declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)")
_SPIN_HINTS = {"x86_64": _X86_PAUSE, "aarch64": _ARM_ISB, "arm64": _ARM_ISB}


def format_pool_module(slots_address: int, triple: str, yield_address: int | None) -> str:
    """Return the module that defines `run_job` and `run_worker`.

    Args:
        slots_address: The address of the array of slots.
        triple: The LLVM target triple.
        yield_address: The address of an `int function(void)` that yields the core, if there is one.
    """
    spin_hint = _SPIN_HINTS.get(triple.partition("-")[0], _SpinHint())
    index_slots = f"getelementptr [{SLOT_WORDS} x i64], ptr {format_pointer(slots_address)}, i64"
    return "".join(
        [
            _format_chunk_functions(index_slots),
            _format_synchronization(spin_hint, yield_address),
            _format_worker(index_slots),
            _format_caller(index_slots),
        ]
    )


def _format_header_load(field: str, llvm_type: str = "i64") -> str:
    return format_word_load(field, llvm_type, "job", JobHeader._fields.index(field))


def _format_compare_exchange(name: str, pointer: str, old: int | str, new: int | str) -> str:
    """Set `%name` to whether the word at `%pointer` was `old`, and so has become `new`."""
    return f"""%{name}.pair = cmpxchg ptr %{pointer}, i64 {old}, i64 {new} acq_rel acquire
  %{name} = extractvalue {{i64, i1}} %{name}.pair, 1"""


def _format_chunk_functions(index_slots: str) -> str:
    load_header = "\n  ".join(map(_format_header_load, JobHeader._fields))
    return f"""
; Call the kernel for one chunk, with an adjusted copy of the job's arguments.
define void @run_chunk(ptr %job, i64 %chunk) nounwind noinline {{
entry:
  {load_header}
  %arguments = getelementptr i64, ptr %job, i64 {len(JobHeader._fields)}
  %increments = getelementptr i64, ptr %arguments, i64 %argument_count
  %chunk_arguments = alloca i64, i64 %argument_count
  %scaled_start = mul i64 %chunk, %block_count
  %start_block = udiv i64 %scaled_start, %chunk_count
  %scaled_end = add i64 %scaled_start, %block_count
  %end_block = udiv i64 %scaled_end, %chunk_count
  br label %argument_loop
argument_loop:
  %index = phi i64 [0, %entry], [%next_index, %argument_loop]
  %argument.ptr = getelementptr i64, ptr %arguments, i64 %index
  %increment.ptr = getelementptr i64, ptr %increments, i64 %index
  %chunk_argument.ptr = getelementptr i64, ptr %chunk_arguments, i64 %index
  %argument = load i64, ptr %argument.ptr
  %increment = load i64, ptr %increment.ptr
  %offset = mul i64 %increment, %start_block
  %chunk_argument = add i64 %argument, %offset
  store i64 %chunk_argument, ptr %chunk_argument.ptr
  %next_index = add i64 %index, 1
  %has_next = icmp ult i64 %next_index, %argument_count
  br i1 %has_next, label %argument_loop, label %call_kernel
call_kernel:
  %result = load i64, ptr %chunk_arguments
  %result_offset = mul i64 %chunk, %result_stride
  %chunk_result = add i64 %result, %result_offset
  store i64 %chunk_result, ptr %chunk_arguments
  %length.ptr = getelementptr i64, ptr %chunk_arguments, i64 %length_index
  %remaining_length = load i64, ptr %length.ptr
  %chunk_blocks = sub i64 %end_block, %start_block
  %block_length = mul i64 %chunk_blocks, %granularity
  %is_last = icmp eq i64 %end_block, %block_count
  %length = select i1 %is_last, i64 %remaining_length, i64 %block_length
  store i64 %length, ptr %length.ptr
  %kernel = inttoptr i64 %kernel_address to ptr
  call void %kernel(ptr %chunk_arguments)
  ret void
}}

; Claim and run the chunks of this thread's range, and then steal those of the other ranges.
define void @drain_ranges(ptr %job, i64 %own_index, i64 %team_size) nounwind {{
entry:
  br label %slot_loop
slot_loop:
  %slot_index = phi i64 [%own_index, %entry], [%next_slot_index, %next_slot]
  %slot = {index_slots} %slot_index
  %next_chunk.ptr = getelementptr i64, ptr %slot, i64 {NEXT_CHUNK}
  {format_word_load("end_chunk", "i64", "slot", END_CHUNK)}
  br label %claim_chunk
claim_chunk:
  %chunk = atomicrmw add ptr %next_chunk.ptr, i64 1 monotonic
  %is_claimed = icmp ult i64 %chunk, %end_chunk
  br i1 %is_claimed, label %run, label %next_slot
run:
  call void @run_chunk(ptr %job, i64 %chunk)
  br label %claim_chunk
next_slot:
  %incremented_index = add i64 %slot_index, 1
  %next_slot_index = urem i64 %incremented_index, %team_size
  %has_wrapped = icmp eq i64 %next_slot_index, %own_index
  br i1 %has_wrapped, label %exit, label %slot_loop
exit:
  ret void
}}
"""


def _format_synchronization(spin_hint: _SpinHint, yield_address: int | None) -> str:
    yield_core = f"call i32 {format_pointer(yield_address)}()" if yield_address else ""
    return f"""
{spin_hint.declaration}

; Spin while the state is %old_state. On timeout, set it to %blocked_state and block on %lock.
define void @wait_for_change(ptr %state.ptr, i64 %old_state, i64 %blocked_state,
                             ptr %lock) nounwind {{
entry:
  br label %poll
poll:
  %spin_count = phi i64 [0, %entry], [%next_spin_count, %spin], [%next_spin_count, %yield]
  %state = load atomic i64, ptr %state.ptr acquire, align 8
  %is_unchanged = icmp eq i64 %state, %old_state
  br i1 %is_unchanged, label %spin, label %exit
spin:
  {spin_hint.call}
  %next_spin_count = add i64 %spin_count, 1
  %spins_since_yield = urem i64 %next_spin_count, {SPINS_PER_YIELD}
  %should_yield = icmp eq i64 %spins_since_yield, 0
  br i1 %should_yield, label %yield, label %poll
yield:
  {yield_core}
  %should_spin = icmp ult i64 %next_spin_count, {MAX_SPIN_COUNT}
  br i1 %should_spin, label %poll, label %spin_timeout
spin_timeout:
  {_format_compare_exchange("should_block", "state.ptr", "%old_state", "%blocked_state")}
  br i1 %should_block, label %block, label %exit
block:
  call i32 {format_python_api("PyThread_acquire_lock")}(ptr %lock, i32 1)
  br label %exit
exit:
  ret void
}}

; Set the state, and release %lock if a thread has blocked on it.
define void @publish_state(ptr %state.ptr, i64 %new_state, i64 %blocked_state,
                           ptr %lock) nounwind {{
  %old_state = atomicrmw xchg ptr %state.ptr, i64 %new_state acq_rel
  %is_blocked = icmp eq i64 %old_state, %blocked_state
  br i1 %is_blocked, label %unblock, label %exit
unblock:
  call void {format_python_api("PyThread_release_lock")}(ptr %lock)
  br label %exit
exit:
  ret void
}}
"""


def _format_worker(index_slots: str) -> str:
    return f"""
; The main function of a worker, which never returns. A slot's address is that of its state.
define void @run_worker(i64 %slot_index) nounwind {{
entry:
  %slot = {index_slots} %slot_index
  {format_word_load("wake_lock", "ptr", "slot", WAKE_LOCK)}
  {format_word_load("done_lock", "ptr", "slot", DONE_LOCK)}
  br label %idle
idle:
  call void @wait_for_change(ptr %slot, i64 {IDLE}, i64 {SLEEPING}, ptr %wake_lock)
  %state = load atomic i64, ptr %slot acquire, align 8
  %is_job = icmp ugt i64 %state, {AWAITED}
  br i1 %is_job, label %accept_job, label %idle
accept_job:
  {_format_compare_exchange("is_accepted", "slot", "%state", BUSY)}
  br i1 %is_accepted, label %run, label %idle
run:
  %job = inttoptr i64 %state to ptr
  {format_word_load("team_size", "i64", "slot", TEAM_SIZE)}
  call void @drain_ranges(ptr %job, i64 %slot_index, i64 %team_size)
  call void @publish_state(ptr %slot, i64 {IDLE}, i64 {AWAITED}, ptr %done_lock)
  br label %idle
}}
"""


def _format_caller(index_slots: str) -> str:
    return f"""
; Run a job to completion. It has the signature of a kernel.
define void @run_job(ptr %job) nounwind {{
entry:
  {_format_header_load("chunk_count")}
  %job_address = ptrtoint ptr %job to i64
  %caller_slot = {index_slots} 0
  {format_word_load("thread_count", "i64", "caller_slot", THREAD_COUNT)}
  %has_fewer_chunks = icmp ult i64 %chunk_count, %thread_count
  %team_size = select i1 %has_fewer_chunks, i64 %chunk_count, i64 %thread_count
  %has_workers = icmp ugt i64 %team_size, 1
  {_format_header_load("cycles")}
  {_format_header_load("threshold_address", "ptr")}
  %threshold = load i64, ptr %threshold_address
  %is_large = icmp uge i64 %cycles, %threshold
  %is_parallel = and i1 %has_workers, %is_large
  br i1 %is_parallel, label %acquire_pool, label %serial_loop
acquire_pool:
  {_format_compare_exchange("is_acquired", "caller_slot", 0, 1)}
  br i1 %is_acquired, label %partition_loop, label %serial_loop
serial_loop:
  %chunk = phi i64 [0, %entry], [0, %acquire_pool], [%next_chunk, %serial_loop]
  call void @run_chunk(ptr %job, i64 %chunk)
  %next_chunk = add i64 %chunk, 1
  %has_next = icmp ult i64 %next_chunk, %chunk_count
  br i1 %has_next, label %serial_loop, label %exit
partition_loop:
  %range_index = phi i64 [0, %acquire_pool], [%next_range_index, %partition_loop]
  %range_start = phi i64 [0, %acquire_pool], [%range_end, %partition_loop]
  %next_range_index = add i64 %range_index, 1
  %scaled_end = mul i64 %next_range_index, %chunk_count
  %range_end = udiv i64 %scaled_end, %team_size
  %range_slot = {index_slots} %range_index
  %next_chunk.ptr = getelementptr i64, ptr %range_slot, i64 {NEXT_CHUNK}
  %end_chunk.ptr = getelementptr i64, ptr %range_slot, i64 {END_CHUNK}
  store i64 %range_start, ptr %next_chunk.ptr
  store i64 %range_end, ptr %end_chunk.ptr
  %is_partitioned = icmp eq i64 %next_range_index, %team_size
  br i1 %is_partitioned, label %submit_loop, label %partition_loop
submit_loop:
  %submit_index = phi i64 [1, %partition_loop], [%next_submit_index, %submit_loop]
  %submit_slot = {index_slots} %submit_index
  %team_size.ptr = getelementptr i64, ptr %submit_slot, i64 {TEAM_SIZE}
  store i64 %team_size, ptr %team_size.ptr
  {format_word_load("wake_lock", "ptr", "submit_slot", WAKE_LOCK)}
  call void @publish_state(ptr %submit_slot, i64 %job_address, i64 {SLEEPING}, ptr %wake_lock)
  %next_submit_index = add i64 %submit_index, 1
  %is_submitted = icmp eq i64 %next_submit_index, %team_size
  br i1 %is_submitted, label %run, label %submit_loop
run:
  call void @drain_ranges(ptr %job, i64 0, i64 %team_size)
  br label %join_loop
join_loop:
  %join_index = phi i64 [1, %run], [%next_join_index, %join_loop]
  %join_slot = {index_slots} %join_index
  {format_word_load("done_lock", "ptr", "join_slot", DONE_LOCK)}
  {_format_compare_exchange("is_cancelled", "join_slot", "%job_address", IDLE)}
  call void @wait_for_change(ptr %join_slot, i64 {BUSY}, i64 {AWAITED}, ptr %done_lock)
  %next_join_index = add i64 %join_index, 1
  %is_joined = icmp eq i64 %next_join_index, %team_size
  br i1 %is_joined, label %release_pool, label %join_loop
release_pool:
  store atomic i64 0, ptr %caller_slot release, align 8
  br label %exit
exit:
  ret void
}}
"""
