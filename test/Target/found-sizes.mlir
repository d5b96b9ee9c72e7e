// RUN: rnnc-opt %s --rnn-build-entry --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=FIRST
// RUN: sed '/^.. -----/,$d' %s | rnnc-opt --rnn-build-entry --cpu-lower-kernels --cpu-stop-early \
// RUN:   | FileCheck %s --check-prefix=STOPS

// What the size does not need comes after it,
// FIRST:     func.func @rnnc_main
// FIRST-NOT: math.exp
// FIRST:     rnn.find_size
// FIRST:     math.exp

// and only if the guess was right.
// STOPS:      %[[GOES_ON:.*]] = call @rnnc_find_size(
// STOPS:      %[[IS_RIGHT:.*]] = arith.cmpi {{.*}}%[[GOES_ON]]
// STOPS-NEXT: scf.if %[[IS_RIGHT]] {
// STOPS-NEXT:   math.exp
func.func @model(%m: index {rnn.name = "M"}, %count: tensor<i64> {rnn.name = "count"},
                 %x: tensor<4xf32> {rnn.name = "x"}) -> (tensor<4xf32> {rnn.name = "y"}) {
  %y = math.exp %x : tensor<4xf32>
  rnn.find_size 0, %count : tensor<i64>
  return %y : tensor<4xf32>
}

// -----
func.func @model(%m: index {rnn.name = "M"}) {
  %number = arith.index_cast %m : index to i64
  %count = tensor.from_elements %number : tensor<i64>
  // expected-error @+1 {{needs its own size, or a later one}}
  rnn.find_size 0, %count : tensor<i64>
  return
}
