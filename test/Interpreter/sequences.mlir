// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// An input follows its map and symbols. A collect puts its sources side by side.
// expected-remark-re @below {{y [2, 2, 2]: 2 1 20 2 3 10 30 20{{$}}}}
func.func @model() -> (tensor<2x2x2xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %one = arith.constant 1 : index
  %t = arith.constant 2 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<2x2x2xf32> {
    %later = rnn.input %x[%one] at affine_map<(t, n, c)[s] -> (n, t + s)> : tensor<2x3xf32> -> !rnn.seq<1>
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, n)> : tensor<2x3xf32> -> !rnn.seq<1>
    %y = rnn.collect %later, %in : !rnn.seq<1>, !rnn.seq<1> -> tensor<2x2x2xf32>
    rnn.yield %y : tensor<2x2x2xf32>
  }
  return %r : tensor<2x2x2xf32>
}

// -----
// A running sum starts from zero, and is zero past a row's length.
// expected-remark-re @below {{y [3, 2, 1]: 1 10 3 30 6 0{{$}}}}
func.func @model() -> (tensor<3x2x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %lengths = arith.constant dense<[3, 2]> : tensor<2xi32>
  %t = arith.constant 3 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) lengths(%lengths : tensor<2xi32>) -> tensor<3x2x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %before = rnn.shift %h by [-1] : !rnn.seq<1>
    %h = rnn.cell "h"(%in, %before) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<3x2x1xf32>
    rnn.yield %y : tensor<3x2x1xf32>
  }
  return %r : tensor<3x2x1xf32>
}

// -----
// A backward recurrence starts at each row's own end.
// expected-remark-re @below {{y [3, 2, 1]: 6 30 5 20 3 0{{$}}}}
func.func @model() -> (tensor<3x2x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %lengths = arith.constant dense<[3, 2]> : tensor<2xi32>
  %t = arith.constant 3 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) lengths(%lengths : tensor<2xi32>) -> tensor<3x2x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %after = rnn.shift %h by [1] : !rnn.seq<1>
    %h = rnn.cell "h"(%in, %after) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<3x2x1xf32>
    rnn.yield %y : tensor<3x2x1xf32>
  }
  return %r : tensor<3x2x1xf32>
}

// -----
// Outside the row, a shift reads its init at the step that asks: the sums are 1 + 10, 2 + 20 and 3 + 1.
// expected-remark-re @below {{y [3, 1, 1]: 11 22 4{{$}}}}
func.func @model() -> (tensor<3x1x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %t = arith.constant 3 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<3x1x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %init = rnn.input %x at affine_map<(t, n, c) -> (1, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %before = rnn.shift %in by [-2] init %init : !rnn.seq<1>
    %h = rnn.cell "h"(%in, %before) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<3x1x1xf32>
    rnn.yield %y : tensor<3x1x1xf32>
  }
  return %r : tensor<3x1x1xf32>
}

// -----
// An unpadded collect has the same steps.
// expected-remark-re @below {{y [3, 1, 1]: 1 2 3{{$}}}}
func.func @model() -> (tensor<3x1x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %t = arith.constant 3 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<3x1x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %y = rnn.collect %in unpadded : !rnn.seq<1> -> tensor<3x1x1xf32>
    rnn.yield %y : tensor<3x1x1xf32>
  }
  return %r : tensor<3x1x1xf32>
}

// -----
// A row without steps ends in its fallback, or else in zero.
// expected-remark-re @below {{first [2, 1]: 1 0{{$}}}}
// expected-remark-re @below {{last [2, 1]: 2 30{{$}}}}
func.func @model() -> (tensor<2x1xf32> {rnn.name = "first"}, tensor<2x1xf32> {rnn.name = "last"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %lengths = arith.constant dense<[2, 0]> : tensor<2xi32>
  %t = arith.constant 3 : index
  %n = arith.constant 2 : index
  %r:2 = rnn.system steps(%t) rows(%n) lengths(%lengths : tensor<2xi32>) -> tensor<2x1xf32>, tensor<2x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %fallback = rnn.input %x at affine_map<(t, n, c) -> (n, 2)> : tensor<2x3xf32> -> !rnn.seq<1>
    %first = rnn.final first %in : !rnn.seq<1> -> tensor<2x1xf32>
    %last = rnn.final last %in else %fallback : !rnn.seq<1> -> tensor<2x1xf32>
    rnn.yield %first, %last : tensor<2x1xf32>, tensor<2x1xf32>
  }
  return %r#0, %r#1 : tensor<2x1xf32>, tensor<2x1xf32>
}

// -----
// Two axes, each with its length: h[t, u] = x[t, u] + h[t - 1, u + 1].
// expected-remark-re @below {{y [2, 3, 1, 1]: 1 2 0 12 20 0{{$}}}}
func.func @model() -> (tensor<2x3x1x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %heights = arith.constant dense<[2]> : tensor<1xi32>
  %widths = arith.constant dense<[2]> : tensor<1xi32>
  %t = arith.constant 2 : index
  %u = arith.constant 3 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t, %u) rows(%n) lengths(%heights, %widths : tensor<1xi32>, tensor<1xi32>) -> tensor<2x3x1x1xf32> {
    %in = rnn.input %x at affine_map<(t, u, n, c) -> (t, u)> : tensor<2x3xf32> -> !rnn.seq<1>
    %diagonal = rnn.shift %h by [-1, 1] : !rnn.seq<1>
    %h = rnn.cell "h"(%in, %diagonal) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<2x3x1x1xf32>
    rnn.yield %y : tensor<2x3x1x1xf32>
  }
  return %r : tensor<2x3x1x1xf32>
}

// -----
// A length cannot exceed the steps.
// expected-error @below {{row 1 has length 4, outside 0..3}}
func.func @model() -> (tensor<3x2x1xf32> {rnn.name = "y"}) {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [10.0, 20.0, 30.0]]> : tensor<2x3xf32>
  %lengths = arith.constant dense<[3, 4]> : tensor<2xi32>
  %t = arith.constant 3 : index
  %n = arith.constant 2 : index
  %r = rnn.system steps(%t) rows(%n) lengths(%lengths : tensor<2xi32>) -> tensor<3x2x1xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (n, t)> : tensor<2x3xf32> -> !rnn.seq<1>
    %y = rnn.collect %in : !rnn.seq<1> -> tensor<3x2x1xf32>
    rnn.yield %y : tensor<3x2x1xf32>
  }
  return %r : tensor<3x2x1xf32>
}
