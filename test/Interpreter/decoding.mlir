// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// The three best of a log-softmax, then their channels. The lower channel wins a tie.
// expected-remark-re @below {{y [1, 1, 6]: -0.761774 -0.761774 -2.76177 1 3 0{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[1.0, 3.0, -2.0, 3.0]> : tensor<4xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x6xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%v_seq) : (!rnn.seq<4>) -> !rnn.seq<6> {
    ^bb0(%v: tensor<4xf32>):
      %best = rnn.top_k %v : (tensor<4xf32>) -> tensor<6xf32>
      rnn.yield %best : tensor<6xf32>
    }
    %y = rnn.collect %c : !rnn.seq<6> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}

// -----
// Hypothesis b has the value 10 (b + 1), and follows the next one.
// expected-remark-re @below {{y [1, 1, 6]: 0 20 1 30 2 10{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %values = arith.constant dense<[[10.0], [20.0], [30.0]]> : tensor<3x1xf32>
  %next = arith.constant dense<[[1.0], [2.0], [0.0]]> : tensor<3x1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) attributes {beams = 3} -> tensor<1x1x6xf32> {
    %c:2 = rnn.cell "c"() : () -> (!rnn.seq<1>, !rnn.seq<1>) {
      %b = rnn.hypothesis : tensor<1xf32>
      %own = rnn.lookup %values, %b : (tensor<3x1xf32>, tensor<1xf32>) -> tensor<1xf32>
      %parent = rnn.lookup %next, %b : (tensor<3x1xf32>, tensor<1xf32>) -> tensor<1xf32>
      %other = rnn.follow %own, %parent : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
      rnn.yield %b, %other : tensor<1xf32>, tensor<1xf32>
    }
    %y = rnn.collect %c#0, %c#1 : !rnn.seq<1>, !rnn.seq<1> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}

// -----
// The best offer is hypothesis 1's second. Of the two that score 5, the earlier ranks next.
// expected-remark-re @below {{y [1, 1, 6]: 9 1 21 5 0 11{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %scores = arith.constant dense<[[1.0, 5.0], [5.0, 9.0]]> : tensor<2x2xf32>
  %labels = arith.constant dense<[[10.0, 11.0], [20.0, 21.0]]> : tensor<2x2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) attributes {beams = 2} -> tensor<1x1x6xf32> {
    %c = rnn.cell "c"() : () -> !rnn.seq<3> {
      %b = rnn.hypothesis : tensor<1xf32>
      %s = rnn.lookup %scores, %b : (tensor<2x2xf32>, tensor<1xf32>) -> tensor<2xf32>
      %l = rnn.lookup %labels, %b : (tensor<2x2xf32>, tensor<1xf32>) -> tensor<2xf32>
      %dealt = rnn.rank %s, %l : (tensor<2xf32>, tensor<2xf32>) -> tensor<3xf32>
      rnn.yield %dealt : tensor<3xf32>
    }
    %y = rnn.collect %c : !rnn.seq<3> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}

// -----
// A row's last step is the one that stops it, or else the limit.
// expected-remark-re @below {{y [3, 2, 1]: 1 10 2 20 0 30{{$}}}}
// expected-remark-re @below {{last [2, 1]: 2 30{{$}}}}
func.func @model() -> (tensor<3x2x1xf32> {rnn.name = "y"}, tensor<2x1xf32> {rnn.name = "last"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %ends = arith.constant dense<[[0.0, 2.0, 0.0], [0.0, 0.0, 0.0]]> : tensor<2x3xf32>
  %t = arith.constant 3 : index
  %n = arith.constant 2 : index
  %r:2 = rnn.system steps(%t) rows(%n) -> tensor<3x2x1xf32>, tensor<2x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %end = rnn.input %ends at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %done = rnn.cell "done"(%end, %end) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    rnn.stop %done : !rnn.seq<1>
    %y = rnn.collect %in : !rnn.seq<1> -> tensor<3x2x1xf32>
    %last = rnn.final last %in : !rnn.seq<1> -> tensor<2x1xf32>
    rnn.yield %y, %last : tensor<3x2x1xf32>, tensor<2x1xf32>
  }
  return %r#0, %r#1 : tensor<3x2x1xf32>, tensor<2x1xf32>
}

// -----
// It goes on while the condition is zero for any hypothesis: here 0 meets it at step 0, and both at step 1.
// expected-remark-re @below {{y [3, 1, 2]: 1 0 2 3 0 0{{$}}}}
func.func @model() -> (tensor<3x1x2xf32> {rnn.name = "y"}) {
  %ends = arith.constant dense<[[1.0, 0.0], [2.0, 3.0], [4.0, 5.0]]> : tensor<3x2xf32>
  %t = arith.constant 3 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) attributes {beams = 2} -> tensor<3x1x2xf32> {
    %both = rnn.input %ends at affine_map<(t, n, c) -> (t, c)> : tensor<3x2xf32> -> !rnn.seq<2>
    %done = rnn.cell "done"(%both) : (!rnn.seq<2>) -> !rnn.seq<1> {
    ^bb0(%flags: tensor<2xf32>):
      %b = rnn.hypothesis : tensor<1xf32>
      %own = rnn.take %flags, %b : (tensor<2xf32>, tensor<1xf32>) -> tensor<1xf32>
      rnn.yield %own : tensor<1xf32>
    }
    rnn.stop %done : !rnn.seq<1>
    %y = rnn.collect %done : !rnn.seq<1> -> tensor<3x1x2xf32>
    rnn.yield %y : tensor<3x1x2xf32>
  }
  return %r : tensor<3x1x2xf32>
}
