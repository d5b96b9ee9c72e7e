// RUN: rnnc-opt %s --rnn-read-unpadded | FileCheck %s
// RUN: sed 's/tensor<3xf32>/tensor<2xf32>/g' %s | rnnc-opt --rnn-read-unpadded | FileCheck %s --check-prefix=SHORT

// CHECK-NOT: tensor.insert_slice
// CHECK:     linalg.generic {{.*}} ins(%arg1 : tensor<3xf32>)
// CHECK:     %[[EXISTS:.*]] = arith.cmpi ult
// CHECK:     %[[ELEMENT:.*]] = tensor.extract %arg0
// CHECK:     arith.select %[[EXISTS]], %[[ELEMENT]], %cst

// A window that fits into the padding may exist while the tensor is empty.
// SHORT: tensor.insert_slice
func.func @depthwise(%x: tensor<6x16xf32>, %w: tensor<3xf32>, %sums: tensor<6x16xf32>) -> tensor<6x16xf32> {
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : tensor<8x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%room : tensor<8x16xf32>) -> tensor<8x16xf32>
  %padded = tensor.insert_slice %x into %zeros[1, 0] [6, 16] [1, 1] : tensor<6x16xf32> into tensor<8x16xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(t, k, c) -> (t + k, c)>, affine_map<(t, k, c) -> (k)>, affine_map<(t, k, c) -> (t, c)>],
      iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%padded, %w : tensor<8x16xf32>, tensor<3xf32>) outs(%sums : tensor<6x16xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %term = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<6x16xf32>
  return %y : tensor<6x16xf32>
}
