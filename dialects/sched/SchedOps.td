#ifndef SCHED_OPS_TD
#define SCHED_OPS_TD

include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Sched_Dialect : Dialect {
  let name = "sched";
  let cppNamespace = "::rnnc::sched";
  let summary = "Scheduling problems and their solutions, in isl's notation";
}

class Sched_Op<string mnemonic, list<Trait> traits = []>
    : Op<Sched_Dialect, mnemonic, traits>;

def Sched_Count : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<16777216>]>;

def Sched_PlanOp : Sched_Op<"plan",
    [Symbol, IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "The scheduling problem of one system, and its schedules";
  let description = [{
    Instances are `name[t, n, c]`, or `name[t, u, n, c]` with two `axes`: step,
    row and channel. The parameters are T, U and N. `sizes` holds those of
    (steps..., rows) that are known, and -1 for the others.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$sizes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$sym_name `sizes` $sizes attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    unsigned getNumAxes() { return getSizes().size() - 1; }
  }];
  let hasRegionVerifier = 1;
}

def Sched_StatementOp : Sched_Op<"statement", [HasParent<"PlanOp">]> {
  let summary = "One cell's instances and accesses";
  let description = [{
    The statement has an instance for each step, row and channel below `width`.
    It writes that element of each variable in `writes`, and each element is
    written once. `macs` and `work` count the multiply-adds and the other
    operations of one row at one step, for the cost model.

    If `sweeps` is 1 or -1, a tile runs its steps in ascending or descending
    order, and an instance reads before it writes. It may then hold steps that
    depend on each other. One slot can hold their state if each channel reads
    only itself, and otherwise two. With a `period`, the state starts anew in
    each block of so many steps. That dependence is not stated, and tiles and
    rings hold whole blocks.
  }];
  let arguments = (ins StrAttr:$name, Sched_Count:$width, StrArrayAttr:$writes,
                       StrArrayAttr:$reads,
                       DefaultValuedAttr<I64Attr, "0">:$macs,
                       DefaultValuedAttr<I64Attr, "0">:$work,
                       DefaultValuedAttr<SI64Attr, "0">:$sweeps,
                       DefaultValuedAttr<Sched_Count, "1">:$period);
  let assemblyFormat =
      "$name `width` $width `writes` $writes `reads` $reads attr-dict";
}

def Sched_DependenceOp : Sched_Op<"dependence", [HasParent<"PlanOp">]> {
  let summary = "Shows a flow dependence. Passes derive their own.";
  let arguments = (ins StrAttr:$relation);
  let assemblyFormat = "$relation attr-dict";
}

def Sched_SlicesOp : Sched_Op<"slices", [HasParent<"PlanOp">]> {
  let summary = "Shows how connected statements fall into independent slices";
  let description = [{
    Each map takes a coordinate to the first one of its slice. `exact` says
    that isl's closures were exact, so that no slices were merged.
  }];
  let arguments = (ins StrArrayAttr:$statements, StrAttr:$steps, StrAttr:$rows,
                       StrAttr:$channels, UnitAttr:$exact);
  let assemblyFormat = [{
    $statements `steps` $steps `rows` $rows `channels` $channels
    (`exact` $exact^)? attr-dict
  }];
}

def Sched_ScheduleOp : Sched_Op<"schedule",
    [HasParent<"PlanOp">, SingleBlock, NoTerminator]> {
  let summary = "One way to run a plan";
  let description = [{
    A call takes the first schedule whose `when`, a set over T, U, N and the
    team size P, holds. The last has no condition. Worker w runs on thread
    w mod P. With `tasks`, the tiles that share their first three time
    coordinates form an OpenMP task instead; the first and the third must be
    constant.
  }];
  let arguments = (ins StrAttr:$kind,
                       ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<1024>]>
                           :$workers,
                       UnitAttr:$tasks, OptionalAttr<StrAttr>:$when);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $kind `workers` $workers (`tasks` $tasks^)? (`when` $when^)?
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

def Sched_TileOp : Sched_Op<"tile", [HasParent<"ScheduleOp">]> {
  let summary = "Cuts a statement into tiles, and says when and where each runs";
  let description = [{
    Instance [t, n, c] belongs to tile [k, r, p], where k = floor(t / `steps`),
    r = (t mod `residues`) * `rows` + n mod `rows`, and
    p = floor(c / `channels`). A second axis adds a coordinate after k. Unless
    the statement sweeps, the instances of one tile run in no order. `time` and `worker` are functions of
    the tile; tiles run in lexicographic order of time. All times of a schedule
    have the same number of coordinates, each within 2^61 of zero. `channels` is
    the statement's width or a multiple of 16.
  }];
  let arguments = (ins StrAttr:$statement, DenseI64ArrayAttr:$steps,
                       DefaultValuedAttr<Sched_Count, "1">:$residues,
                       Sched_Count:$rows, Sched_Count:$channels, StrAttr:$time,
                       StrAttr:$worker);
  let assemblyFormat = [{
    $statement `steps` $steps (`residues` $residues^)? `rows` $rows
    `channels` $channels `time` $time `worker` $worker attr-dict
  }];
}

def Sched_RingOp : Sched_Op<"ring", [HasParent<"ScheduleOp">]> {
  let summary = "Keeps only `steps` steps of a variable";
  let description = [{
    Step t lives in slot t mod `steps`. A variable without a ring is kept whole.
  }];
  let arguments = (ins StrAttr:$variable, Sched_Count:$steps,
                       UnitAttr:$descending);
  let assemblyFormat =
      "$variable `steps` $steps (`descending` $descending^)? attr-dict";
}

def Sched_LoopsOp : Sched_Op<"loops",
    [HasParent<"ScheduleOp">, SingleBlock, NoTerminator]> {
  let summary = "The loops that isl generated from the schedule";
  let description = [{
    Both regions take T, U, N and P. `condition` computes `when`. Every thread
    runs all of `body`, and skips the tiles that it does not own.
  }];
  let arguments = (ins I64Attr:$counters);
  let regions = (region SizedRegion<1>:$condition, SizedRegion<1>:$loops);
  let assemblyFormat = [{
    `counters` $counters attr-dict-with-keyword `when` $condition `do` $loops
  }];
}

def Sched_ChooseOp : Sched_Op<"choose", [HasParent<"LoopsOp">]> {
  let summary = "Gives the value of a schedule's condition";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}

def Sched_OwnsOp : Sched_Op<"owns", [Pure]> {
  let summary = "Whether this thread runs a worker's tiles";
  let arguments = (ins I64:$worker);
  let results = (outs I1:$result);
  let assemblyFormat = "$worker attr-dict";
}

def Sched_RunOp : Sched_Op<"run"> {
  let summary = "Runs one tile";
  let arguments = (ins StrAttr:$statement, Variadic<I64>:$tile);
  let assemblyFormat = "$statement `[` $tile `]` attr-dict";
}

class Sched_CounterOp<string mnemonic> : Sched_Op<mnemonic> {
  let arguments = (ins I64:$counter, Variadic<I64>:$progress);
  let assemblyFormat = "$counter `at` `[` $progress `]` attr-dict";
}

def Sched_PostOp : Sched_CounterOp<"post"> {
  let summary = "Publishes a counter's progress, with release order";
}

def Sched_WaitOp : Sched_CounterOp<"wait"> {
  let summary = "Waits until a counter has reached `progress`";
}

def Sched_TaskOp : Sched_Op<"task",
    [AttrSizedOperandSegments, SingleBlock, NoTerminator]> {
  let summary = "Runs its body later, on any thread";
  let description = [{
    The task follows all earlier ones that name one of its `writes`, and those
    that write one of its `reads`. Tokens are numbers below the counter count.
  }];
  let arguments = (ins Variadic<I64>:$reads, Variadic<I64>:$writes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `reads` `[` $reads `]` `writes` `[` $writes `]` attr-dict-with-keyword
    $region
  }];
}

#endif
