// RUN: rnnc-opt %s --rnn-expand-indices | FileCheck %s

// CHECK-LABEL: @by_an_open_size
// CHECK-NOT:   affine.apply
// CHECK:       arith.{{.*}}div
// CHECK:       affine.apply
func.func @by_an_open_size(%i: index, %t: index) -> (index, index) {
  %row = affine.apply affine_map<(i)[t] -> (i floordiv t)>(%i)[%t]
  %half = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
  return %row, %half : index, index
}
