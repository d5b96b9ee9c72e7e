// RUN: rnnc-opt %s --sched-schedule="kind=sequential" --split-input-file --verify-diagnostics | FileCheck %s

// The pinned candidate serves the range that has its sizes.
// CHECK-NOT:  pinned
// CHECK:      sched.schedule "sequential" workers 1 when "{{.*}}40 <= T <= 199 and N <= 1
// CHECK-NEXT: sched.tile "a" steps [1]
sched.plan @plan sizes [-1, -1] attributes {sched.pinned = array<i64: 100, 1, 0>} {
  sched.statement "a" width 512 writes ["a"] reads [] {macs = 262144}
}

// -----
// expected-error @+1 {{sched.pinned needs steps, rows and a candidate below 7}}
sched.plan @plan sizes [-1, -1] attributes {sched.pinned = array<i64: 100, 1, 7>} {
  sched.statement "a" width 512 writes ["a"] reads []
}
