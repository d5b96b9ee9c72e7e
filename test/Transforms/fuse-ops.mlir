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

// What follows a sum becomes a second result of its loops.
// CHECK-LABEL: @epilogue
// CHECK:       %[[BOTH:.*]]:2 = linalg.generic {{.*}}"reduction"{{.*}}rnn.scratch_sums
// CHECK:       %[[SUM:.*]] = arith.addf
// CHECK-NEXT:  %[[ROOT:.*]] = math.sqrt %[[SUM]]
// CHECK-NEXT:  linalg.yield %[[SUM]], %[[ROOT]]
// CHECK:       return %[[BOTH]]#1
func.func @epilogue(%x: tensor<3x4xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %sums = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["reduction", "parallel"]}
      ins(%x : tensor<3x4xf32>) outs(%start : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.addf %out, %in : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  %vector = tensor.empty() : tensor<4xf32>
  %roots = linalg.generic {indexing_maps = [#one, #one], iterator_types = ["parallel"]}
      ins(%sums : tensor<4xf32>) outs(%vector : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %0 = math.sqrt %in : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  return %roots : tensor<4xf32>
}
