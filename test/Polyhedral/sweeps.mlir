// RUN: rnnc-opt %s --sched-schedule="kind=sequential chunk=8" --sched-storage --sched-verify \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// A sweep takes a chunk at a time, and one slot holds a state that only it reads.
// CHECK-LABEL: @inPlace
// CHECK:       sched.tile "a" steps [8] {{.*}} -> [2, -k, 0, -k, 0]
// CHECK:       sched.ring "state" steps 1 descending
// CHECK-NEXT:  sched.ring "y" steps 8 descending
sched.plan @inPlace sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state", "y"]
      reads ["{ [t, n, c] -> state[t + 1, n, c] }"] {sweeps = -1 : si64}
  sched.statement "b" width 32 writes ["z"] reads ["{ [t, n, c] -> y[t, n, c] }"]
}

// -----
// CHECK-LABEL: @blocks
// CHECK:       sched.tile "a" steps [20]
// CHECK:       sched.ring "state" steps 20{{$}}
sched.plan @blocks sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state"] reads [] {sweeps = 1 : si64, period = 20}
}

// -----
// Its tiles still have to keep their order.
sched.plan @backwards sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state"]
      reads ["{ [t, n, c] -> state[t - 1, n, c] }"] {sweeps = 1 : si64}
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{a[7, 0, 0] must run before a[8, 0, 0]}}
    sched.tile "a" steps [8] rows 1 channels 32 time "{ [k, r, p] -> [-k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
// One that mixes channels still needs the step before while it writes its own.
// CHECK-LABEL: @mixing
// CHECK:       sched.tile "a" steps [8]
// CHECK:       sched.ring "state" steps 2
sched.plan @mixing sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state"]
      reads ["{ [t, n, c] -> state[t - 1, n, 0] }"] {sweeps = 1 : si64}
}

// -----
sched.plan @mixingInPlace sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state"]
      reads ["{ [t, n, c] -> state[t - 1, n, 0] }"] {sweeps = 1 : si64}
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{this sweep mixes channels, so the ring of state needs two steps}}
    sched.tile "a" steps [8] rows 1 channels 32 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
    sched.ring "state" steps 1
  }
}

// -----
sched.plan @mixingInParts sizes [-1, -1] {
  sched.statement "a" width 32 writes ["state"]
      reads ["{ [t, n, c] -> state[t - 1, n, 16] }"] {sweeps = 1 : si64}
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{a[0, 0, 16] must run before a[1, 0, 0]}}
    sched.tile "a" steps [8] rows 1 channels 16 time "{ [k, r, p] -> [k, p] }" worker "{ [k, r, p] -> [0] }"
  }
}

// -----
sched.plan @furtherBack sizes [-1, -1] {
  // expected-error @+1 {{a sweep reads of itself only the step before}}
  sched.statement "a" width 32 writes ["state"]
      reads ["{ [t, n, c] -> state[t - 2, n, c] }"] {sweeps = 1 : si64}
}
