// RUN: rnnc-opt %s --kern-encode-weights | FileCheck %s -DTYPE=f32 -DDEEP=f32
// RUN: rnnc-opt %s --kern-encode-weights=weight-bytes=2 | FileCheck %s -DTYPE=f16 -DDEEP=f16
// RUN: rnnc-opt %s --kern-encode-weights=weight-bytes=1 | FileCheck %s -DTYPE=i8 -DDEEP=f32
// RUN: rnnc-opt %s --kern-encode-weights="weight-bytes=2 bf16" | FileCheck %s -DTYPE=bf16 -DDEEP=bf16
// RUN: rnnc-opt %s --kern-encode-weights="weight-bytes=2 bf16 bfdot" | FileCheck %s --check-prefix=DOT
// DOT: kern.pack %cst {{.*}}, bf16, bfdot>

// A choice that is in the file is kept.
// RUN: rnnc-opt %s --kern-encode-weights=weight-bytes=2 | rnnc-opt --kern-encode-weights \
// RUN:   | FileCheck %s -DTYPE=f16 -DDEEP=f16

// RUN: not rnnc-opt %s --kern-encode-weights=weight-bytes=3 2>&1 | FileCheck %s --check-prefix=BYTES
// BYTES: error: a weight has 4, 2 or 1 bytes
// RUN: not rnnc-opt %s --kern-choose-providers=onednn --kern-encode-weights=weight-bytes=2 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ONEDNN
// ONEDNN: error: weights are f32, or with native products f16, bf16 or int8

!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
!deep = !kern.weights<1 of 4 by [16385], f32, native>

// A constant is narrowed. A run-time matrix is not, nor are a semiring's scores.
// CHECK:      kern.pack %cst {{.*}}, [[TYPE]], native>
// CHECK-NEXT: kern.pack %arg1 {{.*}}, f32, native>
// CHECK-NEXT: kern.pack %cst {{.*}}, f32, native>
func.func @f(%n: index, %given: tensor<4x4xf32>) {
  %m = arith.constant dense<1.0> : tensor<4x4xf32>
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    %w = kern.pack %m at [[0, 0, 0]] : tensor<4x4xf32> -> !w
    %u = kern.pack %given at [[0, 0, 0]] : tensor<4x4xf32> -> !w
    %a = kern.pack %m at [[0, 0, 0]] : tensor<4x4xf32> -> !w
    kern.statement "h" @k(%h) with(%w, %u, %a) to(%h) from [0] : (!b) (!w, !w, !w) (!b)
    kern.yield
  }
  return
}

kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w, %u: !w, %a: !w):
  %0 = kern.contract %w(%x) : (!w, !v) -> !v
  %1 = kern.contract %u(%x) : (!w, !v) -> !v
  %2 = kern.contract max %a(%x) : (!w, !v) -> !v
  kern.yield %0, %1, %2 : !v, !v, !v
}

// This sum is too deep for int8.
// CHECK-LABEL: @deep
// CHECK:       kern.contract {{.*}}, [[DEEP]], native>
kern.kernel @deep reads 1 {
^bb0(%x: tensor<16385xf32>, %w: !deep):
  %0 = kern.contract %w(%x) : (!deep, tensor<16385xf32>) -> !v
  kern.yield %0 : !v
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
