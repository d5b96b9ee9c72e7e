// RUN: rnnc-opt %s --sched-storage --sched-verify | FileCheck %s --implicit-check-not=sched.ring

// A ring reaches as far back as the furthest read. A variable that nothing reads has none.
// CHECK-LABEL: @reach
// CHECK:       sched.ring "x" steps 4{{$}}
sched.plan @reach sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x", "unread"]
      reads ["{ [t, n, c] -> x[t - 1, n, c] }", "{ [t, n, c] -> x[t - 3, n, c] }"]
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// CHECK-LABEL: @backward
// CHECK:       sched.ring "x" steps 2 descending
sched.plan @backward sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t + 1, n, c] }"]
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [-k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// CHECK-LABEL: @readers
sched.plan @readers sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads []
  sched.statement "b" width 8 writes ["y"] reads ["{ [t, n, c] -> x[t, n, c] }"]

  // A writer on another thread may run a chunk ahead.
  // CHECK: sched.schedule "two threads"
  // CHECK: sched.ring "x" steps 8
  sched.schedule "two threads" workers 2 when "[P] -> { : P > 1 }" {
    sched.tile "a" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [1] }"
  }

  // CHECK: sched.schedule "chunks"
  // CHECK: sched.ring "x" steps 4
  sched.schedule "chunks" workers 1 when "[T] -> { : T > 16 }" {
    sched.tile "a" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [0] }"
  }

  // A reader that starts after the writer's last step needs the variable whole.
  // CHECK: sched.schedule "layers"
  sched.schedule "layers" workers 1 {
    sched.tile "a" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [0, k] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [4] rows 1 channels 8 time "{ [k, r, p] -> [1, k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// A ring as long as the sequence would save nothing.
// CHECK-LABEL: @short
sched.plan @short sizes [4, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 3, n, c] }"]
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// CHECK-LABEL: @given
// CHECK:       sched.ring "x" steps 5
sched.plan @given sizes [-1, -1] {
  sched.statement "a" width 8 writes ["x"] reads ["{ [t, n, c] -> x[t - 1, n, c] }"]
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [1] rows 1 channels 8 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
    sched.ring "x" steps 5
  }
}
