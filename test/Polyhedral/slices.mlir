// RUN: rnnc-opt %s --sched-slices --sched-schedule="kind=slices chunk=8" --sched-verify | FileCheck %s

// CHECK-LABEL: @rows
// CHECK: sched.slices ["a"] steps "{{.*}} = 0] }" rows "{ [n] -> [n' = n] }" channels "{{.*}} = 0] }" exact
// CHECK: sched.tile "a" steps [1] rows 2
sched.plan @rows sizes [100, 8] {
  sched.statement "a" width 32 writes ["x"] reads ["{ [t, n, c] -> x[t - 1, n, k] : 0 <= k < 32 }"]
}

// Rows that read each other are not assumed to be independent.
// CHECK-LABEL: @coupled_rows
// CHECK: sched.slices ["a"] {{.*}} rows "{ [n] -> [{{.*}}0] }"
// CHECK: sched.schedule "sequential"
sched.plan @coupled_rows sizes [100, 8] {
  sched.statement "a" width 32 writes ["x"] reads ["{ [t, n, c] -> x[t - 1, n - 1, k] : 0 <= k < 32 }"]
}

// CHECK-LABEL: @directions
// CHECK: sched.slices ["forward"]
// CHECK: sched.slices ["backward"]
// CHECK: sched.tile "forward" {{.*}} -> [0] }"
// CHECK: sched.tile "backward" {{.*}} -> [1] }"
sched.plan @directions sizes [100, 1] {
  sched.statement "forward" width 32 writes ["x"] reads ["{ [t, n, c] -> x[t - 1, n, k] : 0 <= k < 32 }"] {macs = 1024}
  sched.statement "backward" width 32 writes ["y"] reads ["{ [t, n, c] -> y[t + 1, n, k] : 0 <= k < 32 }"] {macs = 1024}
}

// Dilations of 4 and 6 leave the even and the odd steps.
// CHECK-LABEL: @residues
// CHECK: sched.tile "a" steps [1] residues 2
sched.plan @residues sizes [100, 1] {
  sched.statement "a" width 32 writes ["x"] reads ["{ [t, n, c] -> x[t - 4, n, k] : 0 <= k < 32 }"]
  sched.statement "b" width 32 writes ["y"]
      reads ["{ [t, n, c] -> x[t, n, c] }", "{ [t, n, c] -> y[t - 6, n, k] : 0 <= k < 32 }"]
}

// CHECK-LABEL: @diagonal
// CHECK: sched.slices ["a"] {{.*}} channels "{ [c] -> [{{.*}} = c] }" exact
// CHECK: sched.tile "a" steps [1] rows 1 channels 16
sched.plan @diagonal sizes [100, 1] {
  sched.statement "a" width 32 writes ["x"] reads ["{ [t, n, c] -> x[t - 1, n, c] }"]
}
