// RUN: rnnc-opt %s --sched-generate-loops | FileCheck %s

sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  sched.statement "b" width 8 writes ["y"] reads ["{ [t, n, c] -> x[t, n, c] }"]

  // CHECK-LABEL: sched.schedule "two"
  // CHECK:       sched.loops counters 1
  // CHECK:       sched.choose
  // CHECK:       scf.for
  // CHECK:       sched.owns
  // CHECK:       sched.run "a"
  // CHECK:       sched.post
  // CHECK:       sched.wait
  // CHECK-NEXT:  sched.run "b"
  sched.schedule "two" workers 2 when "[P] -> { : P > 1 }" {
    sched.tile "a" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [1] }"
  }

  // CHECK-LABEL: sched.schedule "one"
  // CHECK-NOT:   sched.{{wait|post|owns}}
  sched.schedule "one" workers 1 {
    sched.tile "a" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [0] }"
  }
}
