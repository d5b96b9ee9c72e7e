// RUN: rnnc-opt %s --rnnc-plan --rnnc-schedule --rnnc-loops | FileCheck %s

// A line holds one entry of each row. Its operands are gathered, and an absent entry stays minus infinity.
// CHECK:         func.func private @kernel(
// CHECK:         %[[NEVER:.*]] = arith.constant dense<0xFF800000> : vector<3xf32>
// CHECK:         %[[COLUMNS:.*]] = llvm.load {{.*}} -> vector<3xi32>
// CHECK:         %[[WEIGHTS:.*]] = llvm.load {{.*}} -> vector<3xf32>
// CHECK:         %[[ABSENT:.*]] = arith.cmpf oeq, %[[WEIGHTS]], %[[NEVER]]
// CHECK-COUNT-3: vector.extract %[[COLUMNS]]
// CHECK:         %[[TERM:.*]] = arith.select %[[ABSENT]], %[[WEIGHTS]],
// CHECK-NEXT:    arith.maximumf %[[TERM]]

// The fullest row has two entries: two lines of 128 bytes, the list of lines, and a cache line of zeros.
// CHECK:         @rnnc_weights({{.*}} tensor<384xi8>)
func.func @model(%x: tensor<5x1x100xf32> {rnn.name = "x"}) -> (tensor<5x1x3xf32> {rnn.name = "y"}) {
  %t = arith.constant 5 : index
  %n = arith.constant 1 : index
  %r = rnn.system steps(%t) rows(%n) -> tensor<5x1x3xf32> {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, n, c)> : tensor<5x1x100xf32> -> !rnn.seq<100>
    %best = rnn.cell "best"(%in) : (!rnn.seq<100>) -> !rnn.seq<3> {
    ^bb0(%v: tensor<100xf32>):
      %0 = rnn.sparse_product max %v {rows = array<i32: 2, 0, 2>, columns = array<i32: 0, 7, 99>,
          weights = array<f32: 1.0, 0.5, 3.0>} : (tensor<100xf32>) -> tensor<3xf32>
      rnn.yield %0 : tensor<3xf32>
    }
    %y = rnn.collect %best : !rnn.seq<3> -> tensor<5x1x3xf32>
    rnn.yield %y : tensor<5x1x3xf32>
  }
  return %r : tensor<5x1x3xf32>
}
