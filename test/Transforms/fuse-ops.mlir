// RUN: rnnc-opt %s --rnn-fuse-ops | FileCheck %s

#one = affine_map<(i) -> (i)>
#row = affine_map<(i, j) -> (j)>
#all = affine_map<(i, j) -> (i, j)>

// The two vector ops fuse. The broadcast stays apart, or it would repeat them.
// CHECK:      math.exp
// CHECK-NEXT: arith.negf
// CHECK-NEXT: linalg.yield
// CHECK:      linalg.generic {{.*}} outs(%{{.*}} : tensor<3x4xf32>)
func.func @chain(%x: tensor<4xf32>) -> tensor<3x4xf32> {
  %vector = tensor.empty() : tensor<4xf32>
  %b = linalg.generic {indexing_maps = [#one, #one], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%vector : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %0 = math.exp %in : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  %c = linalg.generic {indexing_maps = [#one, #one], iterator_types = ["parallel"]}
      ins(%b : tensor<4xf32>) outs(%vector : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.negf %in : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  %matrix = tensor.empty() : tensor<3x4xf32>
  %d = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%c : tensor<4xf32>) outs(%matrix : tensor<3x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<3x4xf32>
  return %d : tensor<3x4xf32>
}
