// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// The transpose of [[1, 2, 3], [4, 5, 6]].
// expected-remark-re @below {{y [1, 1, 6]: 1 4 2 5 3 6{{$}}}}
func.func @model() -> (tensor<1x1x6xf32> {rnn.name = "y"}) {
  %data = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %one = arith.constant 1 : index
  %r = rnn.system steps(%one) rows(%one) -> tensor<1x1x6xf32> {
    %c = rnn.cell "c"() : () -> !rnn.seq<6> {
      %v = rnn.view %data over [3, 2] at strided<[1, 3]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield %v : tensor<6xf32>
    }
    %y = rnn.collect %c : !rnn.seq<6> -> tensor<1x1x6xf32>
    rnn.yield %y : tensor<1x1x6xf32>
  }
  return %r : tensor<1x1x6xf32>
}

// -----
// The last two elements backwards, each twice.
// expected-remark-re @below {{y [1, 1, 4]: 6 6 5 5{{$}}}}
func.func @model() -> (tensor<1x1x4xf32> {rnn.name = "y"}) {
  %data = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %one = arith.constant 1 : index
  %r = rnn.system steps(%one) rows(%one) -> tensor<1x1x4xf32> {
    %c = rnn.cell "c"() : () -> !rnn.seq<4> {
      %v = rnn.view %data over [2, 2] at strided<[-1, 0], offset: 5> : tensor<6xf32> -> tensor<4xf32>
      rnn.yield %v : tensor<4xf32>
    }
    %y = rnn.collect %c : !rnn.seq<4> -> tensor<1x1x4xf32>
    rnn.yield %y : tensor<1x1x4xf32>
  }
  return %r : tensor<1x1x4xf32>
}

// -----
// The matrix times its own first row.
// expected-remark-re @below {{y [1, 1, 2]: 14 32{{$}}}}
func.func @model() -> (tensor<1x1x2xf32> {rnn.name = "y"}) {
  %data = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %one = arith.constant 1 : index
  %r = rnn.system steps(%one) rows(%one) -> tensor<1x1x2xf32> {
    %c = rnn.cell "c"() : () -> !rnn.seq<2> {
      %v = rnn.fold sum %data, %data over [2, 3] at [strided<[3, 1]>, strided<[0, 1]>]
          to strided<[1, 0]> : tensor<6xf32>, tensor<6xf32> -> tensor<2xf32>
      rnn.yield %v : tensor<2xf32>
    }
    %y = rnn.collect %c : !rnn.seq<2> -> tensor<1x1x2xf32>
    rnn.yield %y : tensor<1x1x2xf32>
  }
  return %r : tensor<1x1x2xf32>
}

// -----
// Each row's largest, with an element between that nothing reaches.
// expected-remark-re @below {{y [1, 1, 3]: 3 -inf 6{{$}}}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %data = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
  %one = arith.constant 1 : index
  %r = rnn.system steps(%one) rows(%one) -> tensor<1x1x3xf32> {
    %c = rnn.cell "c"() : () -> !rnn.seq<3> {
      %v = rnn.fold max %data over [2, 3] at [strided<[3, 1]>] to strided<[2, 0]> : tensor<6xf32> -> tensor<3xf32>
      rnn.yield %v : tensor<3xf32>
    }
    %y = rnn.collect %c : !rnn.seq<3> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// A running sum starts from 100, and from 10 in each later block of two steps.
// expected-remark-re @below {{y [5, 1, 1]: 101 103 13 17 15{{$}}}}
// expected-remark-re @below {{ends [3, 1, 1]: 103 17 15{{$}}}}
func.func @model() -> (tensor<5x1x1xf32> {rnn.name = "y"}, tensor<3x1x1xf32> {rnn.name = "ends"}) {
  %data = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 10.0, 100.0]> : tensor<7xf32>
  %t = arith.constant 5 : index
  %n = arith.constant 1 : index
  %r:2 = rnn.system steps(%t) rows(%n) -> tensor<5x1x1xf32>, tensor<3x1x1xf32> {
    %x = rnn.input %data at affine_map<(t, n, c) -> (t)> : tensor<7xf32> -> !rnn.seq<1>
    %ten = rnn.input %data at affine_map<(t, n, c) -> (5)> : tensor<7xf32> -> !rnn.seq<1>
    %hundred = rnn.input %data at affine_map<(t, n, c) -> (6)> : tensor<7xf32> -> !rnn.seq<1>
    %start = rnn.restart every 2 from %ten init %hundred : !rnn.seq<1>
    %before = rnn.shift %h by [-1] init %start : !rnn.seq<1>
    %h = rnn.cell "h"(%before, %x) : (!rnn.seq<1>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %sum = arith.addf %a, %b : tensor<1xf32>
      rnn.yield %sum : tensor<1xf32>
    }
    %y = rnn.collect %h : !rnn.seq<1> -> tensor<5x1x1xf32>
    %ends = rnn.final last %h every 2 : !rnn.seq<1> -> tensor<3x1x1xf32>
    rnn.yield %y, %ends : tensor<5x1x1xf32>, tensor<3x1x1xf32>
  }
  return %r#0, %r#1 : tensor<5x1x1xf32>, tensor<3x1x1xf32>
}
