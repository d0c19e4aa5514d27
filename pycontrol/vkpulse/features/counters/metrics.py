"""Which of CUPTI's metrics stand for each quantity. The first that a chip can sample in one pass is taken."""

SHARE = ".avg.pct_of_peak_sustained_elapsed"

Wanted = dict[str, tuple[str, ...]]


def _sums(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}.sum" for name in names)


def _shares(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}{SHARE}" for name in names)


READ, WRITTEN, DRAM = "DRAM read", "DRAM written", "DRAM use"
ISSUE, WARPS, TENSOR = "issue slots used", "warp slots used", "tensor pipe"
_DRAM: Wanted = {
    READ: _sums("dram__bytes_read", "dram__bytes_op_read"),
    WRITTEN: _sums("dram__bytes_write", "dram__bytes_op_write"),
    DRAM: _shares("dram__throughput"),
}
# In the order of the trace's columns. The `realtime` ones take fewer of the chip's counters.
OVER_TIME: Wanted = _DRAM | {
    ISSUE: _shares("sm__inst_executed_realtime"),
    WARPS: _shares("sm__warps_active_realtime"),
    TENSOR: _shares("sm__pipe_tensor_cycles_active_realtime"),
}

# Every pass of a replay has this, to tell when the GPU worked. It takes none of the SMs' counters.
BUSY = f"gr__cycles_active{SHARE}"
SMS, WARP_CYCLES = "SMs active", "warp cycles"
L1_SECTORS, CONFLICTS = "L1 sectors", "shared memory bank conflicts"
L2_SECTORS, L2_HIT_RATE = "L2 sectors", "L2 hit rate"
_STALLS = {
    "global memory": ("long_scoreboard", "long_scoreboard_pipe_l1tex"),
    "shared memory or special functions": ("short_scoreboard",),
    "a barrier": ("barrier",),
    "a busy arithmetic pipe": ("math_pipe_throttle",),
    "an earlier result": ("wait",),
    "a full queue to global memory": ("lg_throttle",),
    "a full queue to shared memory": ("mio_throttle", "mio_throttle_pipe_mio"),
}
STALLS: Wanted = {
    f"warps waiting for {cause}": _sums(*(f"smsp__warps_issue_stalled_{name}" for name in names))
    for cause, names in _STALLS.items()
}
PIPES: Wanted = {
    "FMA pipe": _shares("sm__pipe_fma_cycles_active", "sm__inst_executed_pipe_fma"),
    "ALU pipe": _shares("sm__pipe_alu_cycles_active", "sm__inst_executed_pipe_alu"),
    "special-function pipe": _shares("sm__inst_executed_pipe_xu"),
    "load and store pipe": _shares("sm__inst_executed_pipe_lsu"),
    "FP64 pipe": _shares("sm__pipe_fp64_cycles_active", "sm__inst_executed_pipe_fp64"),
    TENSOR: OVER_TIME[TENSOR],
}
# The most telling first, since there may be no time for the last passes.
OF_A_REPLAY: Wanted = {
    **_DRAM,
    L1_SECTORS: _sums("l1tex__t_sectors"),
    "L1 hits": _sums("l1tex__t_sectors_lookup_hit"),
    "L1 misses": _sums("l1tex__t_sectors_lookup_miss"),
    # Its hits and misses need several passes each. Each sample's rate fits into one, beside the sectors to weigh it.
    L2_SECTORS: _sums("lts__t_sectors"),
    L2_HIT_RATE: tuple(f"{unit}lts__average_t_sector_hit_rate_realtime.pct" for unit in ("", "LTS.TriageCompute.")),
    CONFLICTS: _sums("l1tex__data_bank_conflicts_pipe_lsu_mem_shared"),
    SMS: _shares("sm__cycles_active"),
    WARPS: _shares("sm__warps_active"),
    WARP_CYCLES: _sums("sm__warps_active"),
    ISSUE: _shares("sm__issue_active"),
    **PIPES,
    **STALLS,
}
