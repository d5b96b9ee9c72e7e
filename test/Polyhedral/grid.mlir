// RUN: rnnc-opt %s --sched-schedule="kind=wavefront threads=3" --sched-storage --sched-verify | FileCheck %s

// CHECK-LABEL: @plain
// CHECK: sched.tile "h" steps [1, 1] residues 3 {{.*}} [1, floor(k/3), 0, k + j, k, 0]
sched.plan @plain sizes [-1, -1, 1] {
  sched.statement "h" width 16 writes ["h"]
      reads ["{ [t, u, n, c] -> h[t - 1, u, n, c] }", "{ [t, u, n, c] -> h[t, u - 1, n, c] }"]
}

// A step that needs one further along the line before makes the diagonals steeper.
// CHECK-LABEL: @steep
// CHECK: sched.tile "h" {{.*}} [1, floor(k/3), 0, 3*k + j, k, 0]
sched.plan @steep sizes [-1, -1, 1] {
  sched.statement "h" width 16 writes ["h"]
      reads ["{ [t, u, n, c] -> h[t - 1, u + 2, n, c] }", "{ [t, u, n, c] -> h[t, u - 1, n, c] }"]
}
