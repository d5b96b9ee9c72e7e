// RUN: rnnc-opt %s --cpu-lower-kernels --split-input-file --verify-diagnostics

// expected-error @+1 {{needs rnn-build-entry first}}
module {
}

// -----
func.func @rnnc_main(%x: tensor<?x?x4xf32>) {
  // expected-error @+1 {{cannot be lowered before kern-form-kernels}}
  %0 = rnn.outer_sum %x by %x : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}

// -----
func.func @rnnc_main(%x: tensor<?x?x4xf32>) {
  // expected-error @+1 {{cannot be lowered before kern-block}}
  %0 = kern.outer_sum native %x by %x : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}

// -----
func.func private @rnnc_main()

// expected-error @+1 {{has steps that are not vectors of f32, which the CPU target needs}}
kern.kernel @matrices reads 1 attributes {rows = 1, grain = 16, few_rows = 16, many_rows = 16} {
^bb0(%x: tensor<2x3xf32>):
  kern.yield %x : tensor<2x3xf32>
}

// -----
func.func @rnnc_main(%n: index, %x: tensor<4xi32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{has steps that are not vectors of f32, which the CPU target needs}}
    %0 = kern.view %x at affine_map<(t, n, c) -> (c)> : tensor<4xi32> -> !kern.buffer<4xi32>
    kern.yield
  }
  return
}

sched.plan @plan sizes [-1, -1] {
  sched.schedule "s" workers 1 {
    sched.loops counters 0 when {
    ^bb0(%t: i64, %u: i64, %n: i64, %p: i64):
      %true = arith.constant true
      sched.choose %true
    } do {
    ^bb0(%t: i64, %u: i64, %n: i64, %p: i64):
    }
  }
}
