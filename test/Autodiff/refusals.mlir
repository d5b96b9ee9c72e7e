// RUN: rnnc-opt %s --rnn-differentiate --split-input-file --verify-diagnostics

// expected-error @+1 {{this operator has no derivative in rnnc}}
module {
  func.func @model(%x: tensor<4xf32> {rnn.name = "x"}) -> (tensor<4xf32> {rnn.name = "y"}) {
    %y = math.exp %x : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

// -----
// expected-error @+1 {{a stage with 'beams' or 'stop' has no gradients}}
module {
  func.func @model(%n: index {rnn.name = "N"}, %x: tensor<4xf32> {rnn.name = "x"}) {
    rnn.system steps(%n) rows(%n) attributes {beams = 2} {
      rnn.yield
    }
    return
  }
}

// -----
!all = tensor<?x?x4xf32>
#shape = affine_map<()[t, n] -> (t, n, 4)>
// expected-error @+1 {{'math.tan' has no derivative in rnnc}}
module {
  func.func @model(%t: index {rnn.name = "T"}, %n: index {rnn.name = "N"}, %x: !all {rnn.name = "x", rnn.shape = #shape})
      -> (!all {rnn.name = "y", rnn.shape = #shape}) {
    %y = rnn.system steps(%t) rows(%n) -> !all {
      %in = rnn.input %x at affine_map<(t, n, c) -> (t, n, c)> : !all -> !rnn.seq<4>
      %h = rnn.cell "h"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%v: tensor<4xf32>):
        %0 = math.tan %v : tensor<4xf32>
        rnn.yield %0 : tensor<4xf32>
      }
      %all = rnn.collect %h : !rnn.seq<4> -> !all
      rnn.yield %all : !all
    }
    return %y : !all
  }
}

// -----
!all = tensor<?x?x4xf32>
#shape = affine_map<()[t, n] -> (t, n, 4)>
// expected-error @+1 {{'rnn.top_k' has no derivative in rnnc}}
module {
  func.func @model(%t: index {rnn.name = "T"}, %n: index {rnn.name = "N"}, %x: !all {rnn.name = "x", rnn.shape = #shape})
      -> (!all {rnn.name = "y", rnn.shape = #shape}) {
    %y = rnn.system steps(%t) rows(%n) -> !all {
      %in = rnn.input %x at affine_map<(t, n, c) -> (t, n, c)> : !all -> !rnn.seq<4>
      %h = rnn.cell "h"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
      ^bb0(%v: tensor<4xf32>):
        %0 = rnn.top_k %v : (tensor<4xf32>) -> tensor<4xf32>
        rnn.yield %0 : tensor<4xf32>
      }
      %all = rnn.collect %h : !rnn.seq<4> -> !all
      rnn.yield %all : !all
    }
    return %y : !all
  }
}
