// RUN: rnnc-opt %s --rnn-interpret=sizes=3,2 --split-input-file --verify-diagnostics

// Each row counts its steps.
// expected-remark @below {{y [3, 2, 1]: 1 1 2 2 3 3}}
func.func @model(%t: index {rnn.name = "T"}, %n: index {rnn.name = "N"})
    -> (tensor<?x?x1xf32> {rnn.name = "y", rnn.shape = affine_map<()[t, n] -> (t, n, 1)>}) {
  %r = rnn.system steps(%t) rows(%n) -> tensor<?x?x1xf32> {
    %before = rnn.shift %h by [-1] : !rnn.seq<1>
    %h = rnn.cell "h"(%before) : (!rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%count: tensor<1xf32>):
      %one = arith.constant dense<1.0> : tensor<1xf32>
      %sum = arith.addf %count, %one : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<?x?x1xf32>
    rnn.yield %y : tensor<?x?x1xf32>
  }
  return %r : tensor<?x?x1xf32>
}

// -----
// expected-error @below {{rnn-interpret takes a model without inputs, and a value for each of its sizes}}
func.func @model(%t: index {rnn.name = "T"}) {
  return
}

// -----
// expected-error @below {{rnn-interpret takes a model without inputs}}
func.func @model(%t: index {rnn.name = "T"}, %n: index {rnn.name = "N"}, %x: tensor<4xf32> {rnn.name = "x"}) {
  return
}
