// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// The terms are [[2, 4], [3, -inf]], and transposed [[2, 0], [7, -inf]].
// expected-remark-re @below {{y [1, 1, 6]: 4 3 4.12693 3 2 7{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %m = arith.constant dense<[[0.0, 5.0], [1.0, 0xFF800000]]> : tensor<2x2xf32>
  %v_data = arith.constant dense<[2.0, -1.0]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x6xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c:3 = rnn.cell "c"(%v_seq) : (!rnn.seq<2>) -> (!rnn.seq<2>, !rnn.seq<2>, !rnn.seq<2>) {
    ^bb0(%v: tensor<2xf32>):
      %max = rnn.semiring_product max %m, %v : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
      %log = rnn.semiring_product logsumexp %m, %v : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
      %transposed = rnn.semiring_product max transposed %m, %v : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
      rnn.yield %max, %log, %transposed : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
    }
    %y = rnn.collect %c#0, %c#1, %c#2 : !rnn.seq<2>, !rnn.seq<2>, !rnn.seq<2> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}

// -----
// Row 0 has the term -0.5, row 1 has none, and row 2 has 3 and 2.
// expected-remark-re @below {{y [1, 1, 6]: -0.5 -inf 3 -0.5 -inf 3.31326{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[2.0, -1.0]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x6xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c:2 = rnn.cell "c"(%v_seq) : (!rnn.seq<2>) -> (!rnn.seq<3>, !rnn.seq<3>) {
    ^bb0(%v: tensor<2xf32>):
      %max = rnn.sparse_product max %v {rows = array<i32: 2, 0, 2>, columns = array<i32: 0, 1, 1>,
          weights = array<f32: 1.0, 0.5, 3.0>} : (tensor<2xf32>) -> tensor<3xf32>
      %log = rnn.sparse_product logsumexp %v {rows = array<i32: 2, 0, 2>, columns = array<i32: 0, 1, 1>,
          weights = array<f32: 1.0, 0.5, 3.0>} : (tensor<2xf32>) -> tensor<3xf32>
      rnn.yield %max, %log : tensor<3xf32>, tensor<3xf32>
    }
    %y = rnn.collect %c#0, %c#1 : !rnn.seq<3>, !rnn.seq<3> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}
