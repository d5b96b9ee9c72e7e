// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// Row 0 weighs 10 and 20 by the softmax of [1, 0.5]. Row 1 has no steps.
// expected-remark-re @below {{y [1, 2, 1]: 13.7754 0{{$}}}}
func.func @model() -> (tensor<1x2x1xf32> {rnn.name = "y"}) {
  %keys = arith.constant dense<[[[1.0, 0.0], [1.0, 1.0]], [[0.0, 2.0], [5.0, 5.0]], [[9.0, 9.0], [9.0, 9.0]]]> : tensor<3x2x2xf32>
  %values = arith.constant dense<[[[10.0], [1.0]], [[20.0], [2.0]], [[90.0], [9.0]]]> : tensor<3x2x1xf32>
  %lengths = arith.constant dense<[2, 0]> : tensor<2xi32>
  %q_data = arith.constant dense<[1.0, 0.25]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x2x1xf32> {
    %q_seq = rnn.input %q_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c = rnn.cell "c"(%q_seq) : (!rnn.seq<2>) -> !rnn.seq<1> {
    ^bb0(%q: tensor<2xf32>):
      %a = rnn.attend %q, %keys, %values, %lengths : (tensor<2xf32>, tensor<3x2x2xf32>, tensor<3x2x1xf32>, tensor<2xi32>) -> tensor<1xf32>
      rnn.yield %a : tensor<1xf32>
    }
    %y = rnn.collect %c : !rnn.seq<1> -> tensor<1x2x1xf32>
    rnn.yield %y : tensor<1x2x1xf32>
  }
  return %r : tensor<1x2x1xf32>
}

// -----
// Without lengths all steps count, and a query of zeros takes their mean.
// expected-remark-re @below {{y [1, 2, 1]: 40 4{{$}}}}
func.func @model() -> (tensor<1x2x1xf32> {rnn.name = "y"}) {
  %keys = arith.constant dense<[[[1.0, 0.0], [1.0, 1.0]], [[0.0, 2.0], [5.0, 5.0]], [[9.0, 9.0], [9.0, 9.0]]]> : tensor<3x2x2xf32>
  %values = arith.constant dense<[[[10.0], [1.0]], [[20.0], [2.0]], [[90.0], [9.0]]]> : tensor<3x2x1xf32>
  %q_data = arith.constant dense<[0.0, 0.0]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x2x1xf32> {
    %q_seq = rnn.input %q_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c = rnn.cell "c"(%q_seq) : (!rnn.seq<2>) -> !rnn.seq<1> {
    ^bb0(%q: tensor<2xf32>):
      %a = rnn.attend %q, %keys, %values : (tensor<2xf32>, tensor<3x2x2xf32>, tensor<3x2x1xf32>) -> tensor<1xf32>
      rnn.yield %a : tensor<1xf32>
    }
    %y = rnn.collect %c : !rnn.seq<1> -> tensor<1x2x1xf32>
    rnn.yield %y : tensor<1x2x1xf32>
  }
  return %r : tensor<1x2x1xf32>
}

// -----
// The slope of 3 * attend(q) along q. With one key, the query does not matter.
// expected-remark-re @below {{y [1, 2, 2]: -7.05011 14.1002 0 0{{$}}}}
func.func @model() -> (tensor<1x2x2xf32> {rnn.name = "y"}) {
  %keys = arith.constant dense<[[[1.0, 0.0], [1.0, 1.0]], [[0.0, 2.0], [5.0, 5.0]], [[9.0, 9.0], [9.0, 9.0]]]> : tensor<3x2x2xf32>
  %values = arith.constant dense<[[[10.0], [1.0]], [[20.0], [2.0]], [[90.0], [9.0]]]> : tensor<3x2x1xf32>
  %lengths = arith.constant dense<[2, 1]> : tensor<2xi32>
  %q_data = arith.constant dense<[1.0, 0.25]> : tensor<2xf32>
  %g_data = arith.constant dense<[3.0]> : tensor<1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x2x2xf32> {
    %q_seq = rnn.input %q_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %g_seq = rnn.input %g_data at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    %c = rnn.cell "c"(%q_seq, %g_seq) : (!rnn.seq<2>, !rnn.seq<1>) -> !rnn.seq<2> {
    ^bb0(%q: tensor<2xf32>, %g: tensor<1xf32>):
      %a = rnn.query_gradient %q, %g, %keys, %values, %lengths : (tensor<2xf32>, tensor<1xf32>, tensor<3x2x2xf32>, tensor<3x2x1xf32>, tensor<2xi32>) -> tensor<2xf32>
      rnn.yield %a : tensor<2xf32>
    }
    %y = rnn.collect %c : !rnn.seq<2> -> tensor<1x2x2xf32>
    rnn.yield %y : tensor<1x2x2xf32>
  }
  return %r : tensor<1x2x2xf32>
}

// -----
// The slopes of the sum of gradients[t] * attend(queries[t]), within both lengths.
// expected-remark-re @below {{keys [3, 2, 2]: -7.05011 -0.712592 0 0 7.05011 0.712592 0 0 0 0 0 0{{$}}}}
// expected-remark-re @below {{values [3, 2, 1]: 1.74818 4 0.251825 0 0 0{{$}}}}
func.func @model() -> (tensor<3x2x2xf32> {rnn.name = "keys"}, tensor<3x2x1xf32> {rnn.name = "values"}) {
  %keys = arith.constant dense<[[[1.0, 0.0], [1.0, 1.0]], [[0.0, 2.0], [5.0, 5.0]], [[9.0, 9.0], [9.0, 9.0]]]> : tensor<3x2x2xf32>
  %values = arith.constant dense<[[[10.0], [1.0]], [[20.0], [2.0]], [[90.0], [9.0]]]> : tensor<3x2x1xf32>
  %queries = arith.constant dense<[[[1.0, 0.25], [1.0, 1.0]], [[0.0, 1.0], [1.0, 1.0]]]> : tensor<2x2x2xf32>
  %gradients = arith.constant dense<[[[3.0], [4.0]], [[-1.0], [7.0]]]> : tensor<2x2x1xf32>
  %lengths = arith.constant dense<[2, 1]> : tensor<2xi32>
  %r:2 = rnn.memory_gradients %queries, %gradients over %keys, %values lengths %lengths query_lengths %lengths
      : (tensor<2x2x2xf32>, tensor<2x2x1xf32>, tensor<3x2x2xf32>, tensor<3x2x1xf32>, tensor<2xi32>, tensor<2xi32>)
      -> (tensor<3x2x2xf32>, tensor<3x2x1xf32>)
  return %r#0, %r#1 : tensor<3x2x2xf32>, tensor<3x2x1xf32>
}
