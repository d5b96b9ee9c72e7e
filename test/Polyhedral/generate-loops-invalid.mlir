// RUN: rnnc-opt %s --sched-generate-loops --split-input-file --verify-diagnostics

sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  sched.schedule "edited" workers 2 tasks {
    // expected-error @+1 {{tasks need a constant first and third time}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k, 0, 0] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  // expected-error @+1 {{a condition is on T, U, N and P alone}}
  sched.schedule "edited" workers 1 when "{ [k] : k > 0 }" {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
  sched.schedule "otherwise" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
// One counter cannot describe the even steps and then the odd ones.
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  sched.statement "b" width 8 writes ["y"] reads ["{ [t, n, c] -> x[t, n, c] }"]
  sched.schedule "edited" workers 2 {
    // expected-error @+1 {{a worker that others wait for must run this statement's tiles in one direction}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k mod 2, k] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [2, k] }" worker "{ [k, r, p] -> [1] }"
  }
}
