// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// A gradient of one's own leaves the value alone.
// expected-remark-re @below {{y [1, 1, 2]: 1 2{{$}}}}
func.func @model() -> (tensor<1x1x2xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %target_data = arith.constant dense<[3.0, 4.0]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x2xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %target_seq = rnn.input %target_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c = rnn.cell "c"(%v_seq, %target_seq) : (!rnn.seq<2>, !rnn.seq<2>) -> !rnn.seq<2> {
    ^bb0(%v: tensor<2xf32>, %target: tensor<2xf32>):
      %g = rnn.gradient : tensor<2xf32>
      %twice = arith.addf %g, %g : tensor<2xf32>
      %a = rnn.with_gradient %v to(%target : tensor<2xf32>) with(%twice : tensor<2xf32>) : tensor<2xf32>
      rnn.yield %a : tensor<2xf32>
    }
    %y = rnn.collect %c : !rnn.seq<2> -> tensor<1x1x2xf32>
    rnn.yield %y : tensor<1x1x2xf32>
  }
  return %r : tensor<1x1x2xf32>
}

// -----
// An outer sum has its left tensors side by side. With lengths, it skips step 1 of row 1.
// expected-remark-re @below {{all [3, 2]: 31 42 101 0 0 101{{$}}}}
// expected-remark-re @below {{ragged [1, 2]: 31 2{{$}}}}
func.func @model() -> (tensor<3x2xf32> {rnn.name = "all"}, tensor<1x2xf32> {rnn.name = "ragged"}) {
  %a = arith.constant dense<[[[1.0], [2.0]], [[3.0], [4.0]]]> : tensor<2x2x1xf32>
  %b = arith.constant dense<[[[1.0, 0.0], [0.0, 1.0]], [[10.0, 0.0], [0.0, 10.0]]]> : tensor<2x2x2xf32>
  %lengths = arith.constant dense<[2, 1]> : tensor<2xi32>
  %all = rnn.outer_sum %a, %b by %b : tensor<2x2x1xf32>, tensor<2x2x2xf32> by tensor<2x2x2xf32> -> tensor<3x2xf32>
  %ragged = rnn.outer_sum %a by %b lengths(%lengths : tensor<2xi32>) : tensor<2x2x1xf32> by tensor<2x2x2xf32> -> tensor<1x2xf32>
  return %all, %ragged : tensor<3x2xf32>, tensor<1x2xf32>
}
