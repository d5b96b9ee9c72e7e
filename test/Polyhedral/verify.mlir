// RUN: rnnc-opt %s --sched-verify --split-input-file --verify-diagnostics

sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 1 {
    // expected-error @+1 {{a[0, 0, 0] must run before a[2, 0, 0], which reads its result}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [-k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
// The instances of one tile run in no order.
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 1 {
    // expected-error @+1 {{a[0, 0, 0] must run before a[2, 0, 0]}}
    sched.tile "a" steps [3] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 1 {
    // expected-error @+1 {{a[2, 0, 0] must run before a[1, 0, 0], which reuses its slot in the ring of x}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
    sched.ring "x" steps 1
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 1 {
    // expected-error @+1 {{each tile needs exactly one time}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] : k < 9 }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 1 {
    // expected-error @+1 {{the time cannot depend on N}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k + N] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 2, n, c] }"]
  sched.schedule "edited" workers 2 {
    // expected-error @+1 {{workers are numbered from 0 to 1}}
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [k mod 3] }"
  }
}

// -----
sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  sched.statement "b" width 8 writes ["y"] reads []
  sched.schedule "edited" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
    // expected-error @+1 {{all times need the same number of coordinates}}
    sched.tile "b" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [0] }"
  }
}
