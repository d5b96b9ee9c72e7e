// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// The window is [[4, 5], [7, 8]], and in the transpose [[2, 5], [3, 6]].
// expected-remark-re @below {{y [1, 1, 4]: 54 87 52 63{{$}}}}
func.func @model() -> (tensor<1x1x4xf32> {rnn.name = "y"}) {
  %m = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]> : tensor<3x3xf32>
  %v_data = arith.constant dense<[1.0, 10.0]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x4xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c:2 = rnn.cell "c"(%v_seq) : (!rnn.seq<2>) -> (!rnn.seq<2>, !rnn.seq<2>) {
    ^bb0(%v: tensor<2xf32>):
      %a = rnn.matvec %m[1, 0], %v : tensor<3x3xf32>, tensor<2xf32> -> tensor<2xf32>
      %b = rnn.matvec transposed %m[1, 0], %v : tensor<3x3xf32>, tensor<2xf32> -> tensor<2xf32>
      rnn.yield %a, %b : tensor<2xf32>, tensor<2xf32>
    }
    %y = rnn.collect %c#0, %c#1 : !rnn.seq<2>, !rnn.seq<2> -> tensor<1x1x4xf32>
    rnn.yield %y : tensor<1x1x4xf32>
  }
  return %r : tensor<1x1x4xf32>
}

// -----
// argmax gives the first of equals.
// expected-remark-re @below {{y [1, 1, 4]: 5 3 -2 1{{$}}}}
func.func @model() -> (tensor<1x1x4xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[1.0, 3.0, -2.0, 3.0]> : tensor<4xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x4xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<4xf32> -> !rnn.seq<4>
    %c:4 = rnn.cell "c"(%v_seq) : (!rnn.seq<4>) -> (!rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1>) {
    ^bb0(%v: tensor<4xf32>):
      %sum = rnn.reduce sum %v : tensor<4xf32> -> tensor<1xf32>
      %max = rnn.reduce max %v : tensor<4xf32> -> tensor<1xf32>
      %min = rnn.reduce min %v : tensor<4xf32> -> tensor<1xf32>
      %argmax = rnn.reduce argmax %v : tensor<4xf32> -> tensor<1xf32>
      rnn.yield %sum, %max, %min, %argmax : tensor<1xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
    }
    %y = rnn.collect %c#0, %c#1, %c#2, %c#3 : !rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1> -> tensor<1x1x4xf32>
    rnn.yield %y : tensor<1x1x4xf32>
  }
  return %r : tensor<1x1x4xf32>
}

// -----
// log(e + 2 e^3 + e^-2), and its two parts.
// expected-remark-re @below {{y [1, 1, 3]: 3.76177 3 0.761774{{$}}}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[1.0, 3.0, -2.0, 3.0]> : tensor<4xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x3xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<4xf32> -> !rnn.seq<4>
    %c:3 = rnn.cell "c"(%v_seq) : (!rnn.seq<4>) -> (!rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1>) {
    ^bb0(%v: tensor<4xf32>):
      %logsumexp = rnn.reduce logsumexp %v : tensor<4xf32> -> tensor<1xf32>
      %pivot = rnn.reduce pivot %v : tensor<4xf32> -> tensor<1xf32>
      %excess = rnn.reduce excess %v : tensor<4xf32> -> tensor<1xf32>
      rnn.yield %logsumexp, %pivot, %excess : tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
    }
    %y = rnn.collect %c#0, %c#1, %c#2 : !rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// argmax finds a NaN. The pivot of impossible scores is finite, so their excess is minus infinity.
// expected-remark-re @below {{y [1, 1, 3]: 1 0 -inf{{$}}}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %nan_data = arith.constant dense<[1.0, 0x7FC00000, 0x7F800000]> : tensor<3xf32>
  %never_data = arith.constant dense<[0xFF800000, 0xFF800000]> : tensor<2xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x3xf32> {
    %nan_seq = rnn.input %nan_data at affine_map<(t, n, c) -> (c)> : tensor<3xf32> -> !rnn.seq<3>
    %never_seq = rnn.input %never_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c:3 = rnn.cell "c"(%nan_seq, %never_seq) : (!rnn.seq<3>, !rnn.seq<2>) -> (!rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1>) {
    ^bb0(%nan: tensor<3xf32>, %never: tensor<2xf32>):
      %argmax = rnn.reduce argmax %nan : tensor<3xf32> -> tensor<1xf32>
      %pivot = rnn.reduce pivot %never : tensor<2xf32> -> tensor<1xf32>
      %zero = arith.subf %pivot, %pivot : tensor<1xf32>
      %excess = rnn.reduce excess %never : tensor<2xf32> -> tensor<1xf32>
      rnn.yield %argmax, %zero, %excess : tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
    }
    %y = rnn.collect %c#0, %c#1, %c#2 : !rnn.seq<1>, !rnn.seq<1>, !rnn.seq<1> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// A broadcast repeats its channel.
// expected-remark-re @below {{y [1, 1, 3]: 7 7 7{{$}}}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[7.0]> : tensor<1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x3xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    %c = rnn.cell "c"(%v_seq) : (!rnn.seq<1>) -> !rnn.seq<3> {
    ^bb0(%v: tensor<1xf32>):
      %a = rnn.broadcast %v : tensor<1xf32> -> tensor<3xf32>
      rnn.yield %a : tensor<3xf32>
    }
    %y = rnn.collect %c : !rnn.seq<3> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// 1 / (1 + exp(-x)), also far out in its tail.
// expected-remark-re @below {{y [1, 1, 4]: 0.5 0.731059 1.80485e-35 1{{$}}}}
func.func @model() -> (tensor<1x1x4xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[0.0, 1.0, -80.0, 0x7F800000]> : tensor<4xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x4xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%v_seq) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      %a = rnn.sigmoid %v : tensor<4xf32>
      rnn.yield %a : tensor<4xf32>
    }
    %y = rnn.collect %c : !rnn.seq<4> -> tensor<1x1x4xf32>
    rnn.yield %y : tensor<1x1x4xf32>
  }
  return %r : tensor<1x1x4xf32>
}

// -----
// A lookup gives a row.
// expected-remark-re @below {{y [1, 1, 3]: 4 5 6{{$}}}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %m = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]> : tensor<3x3xf32>
  %i_data = arith.constant dense<[1.0]> : tensor<1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x3xf32> {
    %i_seq = rnn.input %i_data at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    %c = rnn.cell "c"(%i_seq) : (!rnn.seq<1>) -> !rnn.seq<3> {
    ^bb0(%i: tensor<1xf32>):
      %a = rnn.lookup %m, %i : (tensor<3x3xf32>, tensor<1xf32>) -> tensor<3xf32>
      rnn.yield %a : tensor<3xf32>
    }
    %y = rnn.collect %c : !rnn.seq<3> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// An index may come twice: take repeats the channel, and scatter adds to it.
// expected-remark-re @below {{y [1, 1, 7]: 30 10 30 20 0 40 0{{$}}}}
func.func @model() -> (tensor<1x1x7xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[10.0, 20.0, 30.0]> : tensor<3xf32>
  %i_data = arith.constant dense<[2.0, 0.0, 2.0]> : tensor<3xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x7xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<3xf32> -> !rnn.seq<3>
    %i_seq = rnn.input %i_data at affine_map<(t, n, c) -> (c)> : tensor<3xf32> -> !rnn.seq<3>
    %c:2 = rnn.cell "c"(%v_seq, %i_seq) : (!rnn.seq<3>, !rnn.seq<3>) -> (!rnn.seq<3>, !rnn.seq<4>) {
    ^bb0(%v: tensor<3xf32>, %i: tensor<3xf32>):
      %a = rnn.take %v, %i : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
      %b = rnn.scatter %v, %i : (tensor<3xf32>, tensor<3xf32>) -> tensor<4xf32>
      rnn.yield %a, %b : tensor<3xf32>, tensor<4xf32>
    }
    %y = rnn.collect %c#0, %c#1 : !rnn.seq<3>, !rnn.seq<4> -> tensor<1x1x7xf32>
    rnn.yield %y : tensor<1x1x7xf32>
  }
  return %r : tensor<1x1x7xf32>
}

// -----
// An index is in range,
// expected-error @below {{is no whole number from 0 to 2}}
func.func @model() -> (tensor<1x1x3xf32> {rnn.name = "y"}) {
  %m = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]> : tensor<3x3xf32>
  %i_data = arith.constant dense<[3.0]> : tensor<1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x3xf32> {
    %i_seq = rnn.input %i_data at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    %c = rnn.cell "c"(%i_seq) : (!rnn.seq<1>) -> !rnn.seq<3> {
    ^bb0(%i: tensor<1xf32>):
      %a = rnn.lookup %m, %i : (tensor<3x3xf32>, tensor<1xf32>) -> tensor<3xf32>
      rnn.yield %a : tensor<3xf32>
    }
    %y = rnn.collect %c : !rnn.seq<3> -> tensor<1x1x3xf32>
    rnn.yield %y : tensor<1x1x3xf32>
  }
  return %r : tensor<1x1x3xf32>
}

// -----
// and whole.
// expected-error @below {{is no whole number from 0 to 1}}
func.func @model() -> (tensor<1x1x1xf32> {rnn.name = "y"}) {
  %v_data = arith.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %i_data = arith.constant dense<[0.5]> : tensor<1xf32>
  %t = arith.constant 1 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<1x1x1xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %i_seq = rnn.input %i_data at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    %c = rnn.cell "c"(%v_seq, %i_seq) : (!rnn.seq<2>, !rnn.seq<1>) -> !rnn.seq<1> {
    ^bb0(%v: tensor<2xf32>, %i: tensor<1xf32>):
      %a = rnn.take %v, %i : (tensor<2xf32>, tensor<1xf32>) -> tensor<1xf32>
      rnn.yield %a : tensor<1xf32>
    }
    %y = rnn.collect %c : !rnn.seq<1> -> tensor<1x1x1xf32>
    rnn.yield %y : tensor<1x1x1xf32>
  }
  return %r : tensor<1x1x1xf32>
}

// -----
// Quantised weights are whole numbers.
// expected-remark-re @below {{y [1, 1, 2]: -235 2553{{$}}}}
func.func @model() -> (tensor<1x1x2xf32> {rnn.name = "y"}) {
  %m = arith.constant dense<[[-255, 2], [3, 255]]> : tensor<2x2xi16>
  %v_data = arith.constant dense<[1.0, 10.0]> : tensor<2xf32>
  %one = arith.constant 1 : index
  %r = rnn.system steps(%one) rows(%one) -> tensor<1x1x2xf32> {
    %v_seq = rnn.input %v_data at affine_map<(t, n, c) -> (c)> : tensor<2xf32> -> !rnn.seq<2>
    %c = rnn.cell "c"(%v_seq) : (!rnn.seq<2>) -> !rnn.seq<2> {
    ^bb0(%v: tensor<2xf32>):
      %a = rnn.matvec %m[0, 0], %v : tensor<2x2xi16>, tensor<2xf32> -> tensor<2xf32>
      rnn.yield %a : tensor<2xf32>
    }
    %y = rnn.collect %c : !rnn.seq<2> -> tensor<1x1x2xf32>
    rnn.yield %y : tensor<1x1x2xf32>
  }
  return %r : tensor<1x1x2xf32>
}
