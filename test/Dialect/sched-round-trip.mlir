// RUN: rnnc-opt %s | rnnc-opt | FileCheck %s --match-full-lines
// RUN: rnnc-opt %s --mlir-print-op-generic | rnnc-opt | FileCheck %s --match-full-lines

// CHECK: sched.plan @plan sizes [-1, 8] {
sched.plan @plan sizes [-1, 8] {
  // CHECK: sched.statement "a" width 32 writes ["x", "y"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"] {macs = 5 : i64, work = 7 : i64}
  sched.statement "a" width 32 writes ["x", "y"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"] {macs = 5 : i64, work = 7 : i64}
  // CHECK: sched.dependence "{ a[t, n, c] -> a[t + 2, n, c] }"
  sched.dependence "{ a[t, n, c] -> a[t + 2, n, c] }"
  // CHECK: sched.slices ["a"] steps "{ [t] -> [t mod 2] }" rows "{ [n] -> [n] }" channels "{ [c] -> [c] }" exact
  sched.slices ["a"] steps "{ [t] -> [t mod 2] }" rows "{ [n] -> [n] }" channels "{ [c] -> [c] }" exact
  // CHECK: sched.schedule "tasks" workers 2 tasks when "[P] -> { : P > 1 }" {
  sched.schedule "tasks" workers 2 tasks when "[P] -> { : P > 1 }" {
    // CHECK: sched.tile "a" steps [1] residues 2 rows 4 channels 16 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [p] }"
    sched.tile "a" steps [1] residues 2 rows 4 channels 16 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [p] }"
    // CHECK: sched.ring "x" steps 4 descending
    sched.ring "x" steps 4 descending
    // CHECK: sched.ring "y" steps 2
    sched.ring "y" steps 2
    // CHECK: sched.loops counters 3 when {
    sched.loops counters 3 when {
    ^bb0(%arg0: i64, %arg1: i64, %arg2: i64, %arg3: i64):
      %true = arith.constant true
      // CHECK: sched.choose %true
      sched.choose %true
    } do {
    ^bb0(%arg0: i64, %arg1: i64, %arg2: i64, %arg3: i64):
      // CHECK: %0 = sched.owns %arg3
      %0 = sched.owns %arg3
      // CHECK: sched.wait %arg0 at[%arg1]
      sched.wait %arg0 at[%arg1]
      // CHECK: sched.task reads[%arg0, %arg1] writes[%arg2] {
      sched.task reads[%arg0, %arg1] writes[%arg2] {
        // CHECK: sched.run "a"[%arg0, %arg1, %arg2]
        sched.run "a"[%arg0, %arg1, %arg2]
      }
      // CHECK: sched.post %arg0 at[%arg1, %arg2]
      sched.post %arg0 at[%arg1, %arg2]
    }
  }
  // CHECK: sched.schedule "sequential" workers 1 {
  sched.schedule "sequential" workers 1 {
    // CHECK: sched.tile "a" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "a" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}
