// RUN: rnnc-opt %s --rnn-approximate-math \
// RUN:   | FileCheck %s --implicit-check-not=math.tanh --implicit-check-not=rnn.sigmoid

// CHECK-LABEL: @sigmoid
// CHECK:       llvm.intr.fmuladd
// CHECK:       arith.divf
func.func @sigmoid(%x: vector<8xf32>) -> vector<8xf32> {
  %y = rnn.sigmoid %x : vector<8xf32>
  return %y : vector<8xf32>
}

// An ordered comparison keeps a NaN in %x.
// CHECK-LABEL: @relu
// CHECK-SAME:  (%[[X:.*]]: f32)
// CHECK:       %[[BELOW:.*]] = arith.cmpf olt, %[[X]], %[[ZERO:.*]] :
// CHECK:       arith.select %[[BELOW]], %[[ZERO]], %[[X]]
func.func @relu(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %y = arith.maximumf %x, %zero : f32
  return %y : f32
}

// libm sees only a vector with a large argument.
// CHECK-LABEL: @sine
// CHECK-NOT:   math.sin
// CHECK:       %[[ANY:.*]] = vector.reduction <or>
// CHECK:       scf.if %[[ANY]]
// CHECK:       math.sin {{.*}} : vector<8xf64>
func.func @sine(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.sin %x : vector<8xf32>
  return %y : vector<8xf32>
}

// CHECK-LABEL: @power
// CHECK:       llvm.intr.fmuladd{{.*}} -> vector<8xf64>
// CHECK:       %[[ANY:.*]] = vector.reduction <or>
// CHECK:       scf.if %[[ANY]]
// CHECK-NEXT:  llvm.intr.pow
func.func @power(%x: vector<8xf32>, %y: vector<8xf32>) -> vector<8xf32> {
  %z = math.powf %x, %y : vector<8xf32>
  return %z : vector<8xf32>
}
