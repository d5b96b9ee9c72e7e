// RUN: rnnc-opt %s --rnn-outline-ops | FileCheck %s

// Equal ops share one function.
// CHECK-LABEL:   func.func @rnnc_main
// CHECK-COUNT-2: call @op(
// CHECK:         func.func private @op(
// CHECK-NEXT:    linalg.generic
// CHECK-NOT:     func.func
func.func @rnnc_main(%a: memref<8xf32>, %b: memref<8xf32>, %c: memref<8xf32>) {
  memref.copy %a, %b : memref<8xf32> to memref<8xf32>
  memref.copy %b, %c : memref<8xf32> to memref<8xf32>
  return
}
