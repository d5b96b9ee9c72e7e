// RUN: rnnc-opt %s --rnn-hoist-weights | FileCheck %s

// The model takes the sum in place of its terms, and `gain` as it is.
// CHECK:      func.func @model(%[[X:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "x"},
// CHECK-SAME:   %[[SUM:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "prepared/0", rnn.weight},
// CHECK-SAME:   %[[GAIN:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "prepared/1", rnn.weight})
// CHECK-NEXT:   %[[SHIFTED:.*]] = arith.addf %[[X]], %[[SUM]]
// CHECK-NEXT:   arith.mulf %[[SHIFTED]], %[[GAIN]]

// CHECK:      module @weights
// CHECK-NEXT: func.func @model(%[[A:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "a"},
// CHECK-SAME:   %[[B:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "b"},
// CHECK-SAME:   %[[G:[a-z0-9]+]]: tensor<4xf32> {rnn.name = "gain"})
// CHECK-NEXT:   %[[BOTH:.*]] = arith.addf %[[A]], %[[B]]
// CHECK-NEXT:   return %[[BOTH]], %[[G]]
func.func @model(%x: tensor<4xf32> {rnn.name = "x"},
                 %a: tensor<4xf32> {rnn.name = "a", rnn.weight},
                 %b: tensor<4xf32> {rnn.name = "b", rnn.weight},
                 %gain: tensor<4xf32> {rnn.name = "gain", rnn.weight})
    -> (tensor<4xf32> {rnn.name = "y"}) {
  %bias = arith.addf %a, %b : tensor<4xf32>
  %shifted = arith.addf %x, %bias : tensor<4xf32>
  %y = arith.mulf %shifted, %gain : tensor<4xf32>
  return %y : tensor<4xf32>
}
