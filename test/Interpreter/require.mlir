// RUN: rnnc-opt %s --rnn-interpret --split-input-file --verify-diagnostics

// A condition that holds changes nothing.
// expected-remark-re @below {{y [1]: 1{{$}}}}
func.func @model() -> (tensor<1xf32> {rnn.name = "y"}) {
  %holds = arith.constant dense<true> : tensor<i1>
  rnn.require %holds, "it must hold" : tensor<i1>
  %y = arith.constant dense<[1.0]> : tensor<1xf32>
  return %y : tensor<1xf32>
}

// -----
// Any other fails the call.
// expected-error @below {{it must hold}}
func.func @model() -> (tensor<1xf32> {rnn.name = "y"}) {
  %holds = arith.constant dense<false> : tensor<i1>
  rnn.require %holds, "it must hold" : tensor<i1>
  %y = arith.constant dense<[1.0]> : tensor<1xf32>
  return %y : tensor<1xf32>
}
