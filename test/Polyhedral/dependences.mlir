// RUN: rnnc-opt %s --sched-dependences --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: sched.dependence "{ a[t, n, c] -> a[t' = 2 + t, n' = n, c' = c] }"
// CHECK: sched.dependence "{ a[t, n, c] -> b[t' = -1 + t, n' = n, c'] }"
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.statement "b" width 8 writes ["y"] reads ["{ [t, n, c] -> x[t + 1, n, k] : 0 <= k < 8 }"]
}

// -----
sched.plan @plan sizes [-1, -1] {
  // expected-error @+1 {{has no constant offset}}
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[0, n, c] }"]
}

// -----
sched.plan @plan sizes [-1, -1] {
  // expected-error @+1 {{is not a read of a written variable}}
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> y[t, n, c] }"]
}

// -----
sched.plan @plan sizes [-1, -1] {
  // expected-error @+1 {{isl cannot parse}}
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> "]
}

// -----
// expected-error @+1 {{no order of steps satisfies the cycle through a}}
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t, n, c] }"]
}
