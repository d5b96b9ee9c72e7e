// RUN: rnnc-opt %s --kern-form-kernels --split-input-file --verify-diagnostics | FileCheck %s

!v = tensor<4xf32>
!s = !rnn.seq<4>

// Only what a cell reads again has a buffer. A matrix becomes an argument, and a splat moves into the kernel.
// CHECK-LABEL: @cells
// CHECK:       kern.system steps(%arg0) rows(%arg0) plan @plan
// CHECK-NEXT:  %[[IN:.*]] = kern.view %arg1
// CHECK-NEXT:  %[[ALL:.*]], %[[PART:.*]] = kern.collect unpadded
// CHECK-NEXT:  %[[END:.*]], %[[LAST:.*]] = kern.final last else %[[IN]]
// CHECK-NEXT:  %h_v0 = kern.buffer "h_v0" :
// CHECK-NEXT:  %[[BEFORE:.*]] = kern.shift %h_v0 by [-1] init %[[IN]]
// CHECK-NEXT:  kern.statement "h" @h_kernel(%[[BEFORE]]) with(%arg2) to(%h_v0, %[[LAST]], %[[PART]]) from [0, 0, 1]
// CHECK-NEXT:  kern.yield %[[ALL]], %[[END]]
// CHECK:       kern.kernel @h_kernel reads 1 {
// CHECK-NEXT:  ^bb0(%arg0: tensor<4xf32>, %arg1: tensor<4x4xf32>):
// CHECK-NEXT:  arith.constant dense<2.0
// CHECK-NEXT:  rnn.matvec %arg1[0, 0], %arg0
func.func @cells(%n: index, %h0: !v, %m: tensor<4x4xf32>) {
  %two = arith.constant dense<2.0> : !v
  %r:2 = rnn.system steps(%n) rows(%n) plan @plan -> tensor<?x?x4xf32>, tensor<?x4xf32> {
    %in = rnn.input %h0 at affine_map<(t, n, c) -> (c)> : !v -> !s
    %before = rnn.shift %h#0 by [-1] init %in : !s
    %h:2 = rnn.cell "h"(%before) : (!s) -> (!s, !s) {
    ^bb0(%x: !v):
      %0 = rnn.matvec %m[0, 0], %x : tensor<4x4xf32>, !v -> !v
      %1 = arith.mulf %0, %two : !v
      rnn.yield %0, %1 : !v, !v
    }
    %all = rnn.collect %h#1 unpadded : !s -> tensor<?x?x4xf32>
    %end = rnn.final last %h#0 else %in : !s -> tensor<?x4xf32>
    rnn.yield %all, %end : tensor<?x?x4xf32>, tensor<?x4xf32>
  }
  return
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h_v0", "h_v1"] reads []
}

// CHECK-LABEL: @outer_sum
// CHECK:       kern.outer_sum native %arg0 by %arg1 lengths(%arg2 : tensor<?xi32>) :
func.func @outer_sum(%a: tensor<?x?x4xf32>, %b: tensor<?x?x4xf32>, %lengths: tensor<?xi32>) {
  %0 = rnn.outer_sum %a by %b lengths(%lengths : tensor<?xi32>) : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}

// -----
func.func @unplanned(%n: index) {
  // expected-error @+1 {{has no plan; run the sched passes first}}
  rnn.system steps(%n) rows(%n) {
    rnn.yield
  }
  return
}
