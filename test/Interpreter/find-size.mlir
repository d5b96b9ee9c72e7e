// RUN: rnnc-opt %s --rnn-interpret=sizes=3 2>&1 | FileCheck %s --check-prefix=RIGHT
// RUN: not rnnc-opt %s --rnn-interpret=sizes=2 2>&1 | FileCheck %s --check-prefix=WRONG

// RIGHT: remark: y []: 3
// WRONG: error: the data makes a size 3, which is 2 in this call
func.func @model(%m: index {rnn.name = "M"}) -> (tensor<i64> {rnn.name = "y"}) {
  %count = arith.constant dense<3> : tensor<i64>
  rnn.find_size 0, %count : tensor<i64>
  return %count : tensor<i64>
}
