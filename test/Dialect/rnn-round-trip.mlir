// RUN: rnnc-opt %s | rnnc-opt | FileCheck %s
// RUN: rnnc-opt %s --mlir-print-op-generic | rnnc-opt | FileCheck %s

// CHECK-DAG: #[[$MOVED:.*]] = affine_map<(d0, d1, d2)[s0] -> (d0 + s0, d1, d2)>
// CHECK-DAG: #[[$ROW:.*]] = affine_map<(d0, d1, d2) -> (d1, d2)>

// CHECK-LABEL: @sequences
func.func @sequences(%t: index, %n: index, %x: tensor<?x?x4xf32>, %h0: tensor<?x4xf32>, %lengths: tensor<?xi32>) {
  // CHECK: rnn.system steps(%arg0) rows(%arg1) lengths(%arg4 : tensor<?xi32>) plan @plan -> tensor<?x?x8xf32>, tensor<?x4xf32> {
  %r:2 = rnn.system steps(%t) rows(%n) lengths(%lengths : tensor<?xi32>) plan @plan -> tensor<?x?x8xf32>, tensor<?x4xf32> {
    // CHECK-NEXT: %1 = rnn.input %arg2[%arg1] at #[[$MOVED]] : tensor<?x?x4xf32> -> !rnn.seq<4>
    %in = rnn.input %x[%n] at affine_map<(t, n, c)[s] -> (t + s, n, c)> : tensor<?x?x4xf32> -> !rnn.seq<4>
    // CHECK-NEXT: %2 = rnn.input %arg3 at #[[$ROW]] : tensor<?x4xf32> -> !rnn.seq<4>
    %init = rnn.input %h0 at affine_map<(t, n, c) -> (n, c)> : tensor<?x4xf32> -> !rnn.seq<4>
    // CHECK-NEXT: %3 = rnn.shift %4 by [-2] init %2 : !rnn.seq<4>
    %before = rnn.shift %h by [-2] init %init : !rnn.seq<4>
    // CHECK-NEXT: %4 = rnn.cell "h"(%1, %3) : (!rnn.seq<4>, !rnn.seq<4>) -> !rnn.seq<4> {
    %h = rnn.cell "h"(%in, %before) : (!rnn.seq<4>, !rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%a: tensor<4xf32>, %b: tensor<4xf32>):
      // CHECK: rnn.yield %arg6 : tensor<4xf32>
      rnn.yield %b : tensor<4xf32>
    }
    // CHECK: %5 = rnn.collect %1, %4 unpadded : !rnn.seq<4>, !rnn.seq<4> -> tensor<?x?x8xf32>
    %all = rnn.collect %in, %h unpadded : !rnn.seq<4>, !rnn.seq<4> -> tensor<?x?x8xf32>
    // CHECK-NEXT: %6 = rnn.final last %4 else %2 : !rnn.seq<4> -> tensor<?x4xf32>
    %end = rnn.final last %h else %init : !rnn.seq<4> -> tensor<?x4xf32>
    // CHECK-NEXT: rnn.final first %4 : !rnn.seq<4> -> tensor<?x4xf32>
    %start = rnn.final first %h : !rnn.seq<4> -> tensor<?x4xf32>
    // CHECK-NEXT: rnn.yield %5, %6 : tensor<?x?x8xf32>, tensor<?x4xf32>
    rnn.yield %all, %end : tensor<?x?x8xf32>, tensor<?x4xf32>
  }
  // CHECK: rnn.system steps(%arg0, %arg1) rows(%arg1) {
  rnn.system steps(%t, %n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, u, n, c) -> (t, n, c)> : tensor<?x?x4xf32> -> !rnn.seq<4>
    // CHECK: rnn.shift %1 by [-1, 1] : !rnn.seq<4>
    %diagonal = rnn.shift %in by [-1, 1] : !rnn.seq<4>
    rnn.yield
  }
  return
}

// CHECK-LABEL: @vectors
func.func @vectors(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // CHECK: rnn.matvec %arg3[1, 0], %arg1 : tensor<3x4xf32>, tensor<4xf32> -> tensor<2xf32>
      %0 = rnn.matvec %m[1, 0], %v : tensor<3x4xf32>, tensor<4xf32> -> tensor<2xf32>
      // CHECK: rnn.matvec transposed %arg3[0, 2], %arg2 : tensor<3x4xf32>, tensor<1xf32> -> tensor<4xf32>
      %1 = rnn.matvec transposed %m[0, 2], %i : tensor<3x4xf32>, tensor<1xf32> -> tensor<4xf32>
      // CHECK: rnn.reduce logsumexp %arg1 : tensor<4xf32> -> tensor<1xf32>
      %2 = rnn.reduce logsumexp %v : tensor<4xf32> -> tensor<1xf32>
      // CHECK: rnn.broadcast %arg2 : tensor<1xf32> -> tensor<4xf32>
      %3 = rnn.broadcast %i : tensor<1xf32> -> tensor<4xf32>
      // CHECK: rnn.sigmoid %arg1 : tensor<4xf32>
      %4 = rnn.sigmoid %v : tensor<4xf32>
      // CHECK: rnn.lookup %arg3, %arg2 : (tensor<3x4xf32>, tensor<1xf32>) -> tensor<4xf32>
      %5 = rnn.lookup %m, %i : (tensor<3x4xf32>, tensor<1xf32>) -> tensor<4xf32>
      // CHECK: rnn.take %arg1, %arg2 : (tensor<4xf32>, tensor<1xf32>) -> tensor<1xf32>
      %6 = rnn.take %v, %i : (tensor<4xf32>, tensor<1xf32>) -> tensor<1xf32>
      // CHECK: rnn.scatter %arg2, %arg2 : (tensor<1xf32>, tensor<1xf32>) -> tensor<4xf32>
      %7 = rnn.scatter %i, %i : (tensor<1xf32>, tensor<1xf32>) -> tensor<4xf32>
      // CHECK: rnn.semiring_product max %arg3, %arg1 : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
      %8 = rnn.semiring_product max %m, %v : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<3xf32>
      // CHECK: rnn.semiring_product logsumexp transposed %arg3, %{{[0-9]+}} : (tensor<3x4xf32>, tensor<3xf32>) -> tensor<4xf32>
      %9 = rnn.semiring_product logsumexp transposed %m, %8 : (tensor<3x4xf32>, tensor<3xf32>) -> tensor<4xf32>
      // CHECK: rnn.sparse_product max %arg1 {columns = array<i32: 3>, rows = array<i32: 0>, weights = array<f32: 5.000000e-01>} : (tensor<4xf32>) -> tensor<1xf32>
      %10 = rnn.sparse_product max %v {columns = array<i32: 3>, rows = array<i32: 0>, weights = array<f32: 5.000000e-01>} : (tensor<4xf32>) -> tensor<1xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// CHECK-LABEL: @decoding
func.func @decoding(%n: index, %v: tensor<4xf32>, %k: tensor<?x?x4xf32>, %lengths: tensor<?xi32>) {
  // CHECK: rnn.system steps(%arg0) rows(%arg0) attributes {beams = 3 : i64} {
  rnn.system steps(%n) rows(%n) attributes {beams = 3} {
    %done = rnn.cell "c"() : () -> !rnn.seq<1> {
      // CHECK: rnn.hypothesis : tensor<1xf32>
      %0 = rnn.hypothesis : tensor<1xf32>
      // CHECK: rnn.follow %arg1, %{{[0-9]+}} : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
      %1 = rnn.follow %v, %0 : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
      // CHECK: rnn.top_k %arg1 : (tensor<4xf32>) -> tensor<2xf32>
      %2 = rnn.top_k %v : (tensor<4xf32>) -> tensor<2xf32>
      // CHECK: rnn.rank %arg1, %{{[0-9]+}} : (tensor<4xf32>, tensor<4xf32>) -> tensor<3xf32>
      %3 = rnn.rank %v, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<3xf32>
      // CHECK: rnn.attend %arg1, %arg2, %arg2, %arg3 : (tensor<4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> tensor<4xf32>
      %4 = rnn.attend %v, %k, %k, %lengths : (tensor<4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> tensor<4xf32>
      rnn.yield %0 : tensor<1xf32>
    }
    // CHECK: rnn.stop %0 : !rnn.seq<1>
    rnn.stop %done : !rnn.seq<1>
    rnn.yield
  }
  return
}

// CHECK-LABEL: @gradients
func.func @gradients(%n: index, %v: tensor<4xf32>, %k: tensor<?x?x4xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // CHECK: rnn.gradient : tensor<4xf32>
      %0 = rnn.gradient : tensor<4xf32>
      // CHECK: rnn.with_gradient %arg1 to(%arg1 : tensor<4xf32>) with(%{{[0-9]+}} : tensor<4xf32>) : tensor<4xf32>
      %1 = rnn.with_gradient %v to(%v : tensor<4xf32>) with(%0 : tensor<4xf32>) : tensor<4xf32>
      // CHECK: rnn.with_gradient %arg1 to() with() : tensor<4xf32>
      %2 = rnn.with_gradient %v to() with() : tensor<4xf32>
      // CHECK: rnn.query_gradient %arg1, %{{[0-9]+}}, %arg2, %arg2 : (tensor<4xf32>, tensor<4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>) -> tensor<4xf32>
      %3 = rnn.query_gradient %v, %1, %k, %k : (tensor<4xf32>, tensor<4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// CHECK-LABEL: @tensors
func.func @tensors(%q: tensor<?x?x4xf32>, %k: tensor<?x?x4xf32>, %lengths: tensor<?xi32>, %holds: tensor<i1>) {
  // CHECK: rnn.outer_sum %arg0, %arg1 by %arg1 lengths(%arg2 : tensor<?xi32>) : tensor<?x?x4xf32>, tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<8x4xf32>
  %0 = rnn.outer_sum %q, %k by %k lengths(%lengths : tensor<?xi32>) : tensor<?x?x4xf32>, tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<8x4xf32>
  // CHECK: rnn.memory_gradients %arg0, %arg0 over %arg1, %arg1 lengths %arg2 : (tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> (tensor<?x?x4xf32>, tensor<?x?x4xf32>)
  %1:2 = rnn.memory_gradients %q, %q over %k, %k lengths %lengths : (tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> (tensor<?x?x4xf32>, tensor<?x?x4xf32>)
  // CHECK: rnn.memory_gradients %arg0, %arg0 over %arg1, %arg1 query_lengths %arg2 : (tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> (tensor<?x?x4xf32>, tensor<?x?x4xf32>)
  %2:2 = rnn.memory_gradients %q, %q over %k, %k query_lengths %lengths : (tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?x?x4xf32>, tensor<?xi32>) -> (tensor<?x?x4xf32>, tensor<?x?x4xf32>)
  // CHECK: rnn.require %arg3, "it must hold" : tensor<i1>
  rnn.require %holds, "it must hold" : tensor<i1>
  return
}
