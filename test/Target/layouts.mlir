// RUN: rnnc-opt %s --split-input-file --rnn-verify-layouts --verify-diagnostics
// RUN: rnnc-opt %s --split-input-file --rnn-explicit-layouts --rnn-verify-layouts | FileCheck %s

// CHECK-LABEL: @part_of_a_padded_buffer
// CHECK:       %[[PART:.*]] = memref.subview
// CHECK:       %[[DENSE:.*]] = memref.alloc
// CHECK:       memref.copy %[[PART]], %[[DENSE]]
// CHECK:       return %[[DENSE]]
func.func @part_of_a_padded_buffer(%padded: memref<4x?xf32>, %t: index) -> memref<4x?xf32> {
  %part = memref.subview %padded[0, 0] [4, %t] [1, 1] : memref<4x?xf32> to memref<4x?xf32, strided<[?, 1]>>
  // expected-error @+1 {{takes a strided buffer as dense}}
  %dense = memref.cast %part : memref<4x?xf32, strided<[?, 1]>> to memref<4x?xf32>
  return %dense : memref<4x?xf32>
}

// -----

// CHECK-LABEL: @two_open_sizes
// CHECK:       memref.reinterpret_cast %arg0 to offset: [0]
func.func @two_open_sizes(%flat: memref<?xf32>, %n: index, %t: index) -> memref<?x?xf32> {
  // expected-error @+1 {{has two open sizes in one group}}
  %rows = memref.expand_shape %flat [[0, 1]] output_shape [%n, %t] : memref<?xf32> into memref<?x?xf32>
  return %rows : memref<?x?xf32>
}
