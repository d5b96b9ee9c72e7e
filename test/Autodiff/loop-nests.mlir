// RUN: rnnc-opt %s --rnn-differentiate | FileCheck %s

// y[i] = the sum over k of x[i + k] * w[k]
func.func @model(%x: tensor<6xf32> {rnn.name = "x"}, %w: tensor<3xf32> {rnn.name = "w"}) -> (tensor<4xf32> {rnn.name = "y"}) {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, k) -> (i + k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %w : tensor<6xf32>, tensor<3xf32>) outs(%zeros : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %term = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// Windows overlap, so x's gradient is added an element at a time. w's is a sum along the other loop.
// CHECK: module @backward
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tensor.insert {{.*}} : tensor<6xf32>
// CHECK: linalg.generic {{.*}} iterator_types = ["reduction", "parallel"]} ins(%arg0, %arg1, %arg2 : {{.*}} outs(%{{.*}} : tensor<3xf32>)
