// RUN: rnnc-opt %s --kern-fuse-maps | FileCheck %s
// RUN: rnnc-opt %s --kern-fuse-maps --kern-fuse-maps | FileCheck %s

!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>

// The map takes each operand once, and gives only what the kernel yields.
// CHECK-LABEL: @epilogue
// CHECK:       %[[SUM:.*]] = kern.contract
// CHECK-NEXT:  %[[MAP:.*]] = kern.map(%arg0, %[[SUM]]) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT:  ^bb0(%[[X:.*]]: f32, %[[S:.*]]: f32):
// CHECK-NEXT:  %[[HALF:.*]] = arith.constant 5.000000e-01 : f32
// CHECK-NEXT:  %[[ABOVE:.*]] = arith.cmpf ogt, %[[X]], %[[HALF]] : f32
// CHECK-NEXT:  %[[CHOSEN:.*]] = arith.select %[[ABOVE]], %[[S]], %[[X]] : f32
// CHECK-NEXT:  kern.yield %[[CHOSEN]] : f32
// CHECK-NEXT:  }
// CHECK-NEXT:  kern.yield %[[MAP]], %[[SUM]], %[[MAP]]
kern.kernel @epilogue reads 1 {
^bb0(%x: !v, %w: !w):
  %half = arith.constant dense<0.5> : !v
  %above = arith.cmpf ogt, %x, %half : !v
  %sum = kern.contract %w(%x) : (!w, !v) -> !v
  %chosen = arith.select %above, %sum, %x : tensor<4xi1>, !v
  kern.yield %chosen, %sum, %chosen : !v, !v, !v
}

// CHECK-LABEL: @no_arithmetic
// CHECK:       %[[SUM:.*]] = kern.contract
// CHECK-NEXT:  kern.yield %[[SUM]]
kern.kernel @no_arithmetic reads 1 {
^bb0(%x: !v, %w: !w):
  %sum = kern.contract %w(%x) : (!w, !v) -> !v
  kern.yield %sum : !v
}
