// RUN: rnnc-opt %s --split-input-file --sched-generate-loops --verify-diagnostics | FileCheck %s

// The loop steps over the times that have no tile.
// CHECK: scf.for
// CHECK-NOT: arith.remsi
// CHECK: sched.run "a"
sched.plan @spaced sizes [-1, -1] {
  sched.statement "a" width 1 writes ["a_v0"] reads []
  sched.statement "b" width 1 writes ["b_v0"] reads []
  sched.schedule "sequential" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 1 time "{ [k, r, p] -> [0, 1000000000000k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [1] rows 1 channels 1 time "{ [k, r, p] -> [0, 1000000000000k, 1] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----

sched.plan @huge sizes [-1, -1] {
  sched.statement "a" width 1 writes ["a_v0"] reads []
  sched.schedule "sequential" workers 1 {
    // expected-error @+1 {{a time is beyond the limit of 2^61}}
    sched.tile "a" steps [1] rows 1 channels 1 time "{ [k, r, p] -> [0, k + 100000000000000000000, 0] }" worker "{ [k, r, p] -> [0] }"
  }
}
