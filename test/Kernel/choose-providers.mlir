// RUN: rnnc-opt %s --kern-choose-providers | FileCheck %s -DPROVIDER=native
// RUN: rnnc-opt %s --kern-choose-providers=onednn | FileCheck %s -DPROVIDER=onednn

// A choice that is in the file is kept.
// RUN: rnnc-opt %s --kern-choose-providers=onednn | rnnc-opt --kern-choose-providers | FileCheck %s -DPROVIDER=onednn

// RUN: sed '/^!w /s/f32/f16/' %s | not rnnc-opt --kern-choose-providers=onednn 2>&1 | FileCheck %s --check-prefix=NARROW
// NARROW: error: weights are f32, or with native products f16, bf16 or int8

!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
!scores = !kern.weights<1 of 4 by [4], f32, native>

func.func @f(%n: index, %x: tensor<?x?x4xf32>) {
  %m = arith.constant dense<1.0> : tensor<4x4xf32>
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // CHECK:      kern.pack {{.*}} f32, [[PROVIDER]]>
    // CHECK-NEXT: kern.pack {{.*}} f32, native>
    %w = kern.pack %m at [[0, 0, 0]] : tensor<4x4xf32> -> !w
    %a = kern.pack %m at [[0, 0, 0]] : tensor<4x4xf32> -> !scores
    kern.statement "h" @k(%h) with(%w, %a) to(%h) from [0] : (!b) (!w, !scores) (!b)
    kern.yield
  }
  // CHECK: kern.outer_sum [[PROVIDER]]
  %0 = kern.outer_sum native %x by %x : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}

// oneDNN has no semirings.
// CHECK:      kern.contract %{{.*}} f32, [[PROVIDER]]>
// CHECK-NEXT: kern.contract max {{.*}} f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w, %a: !scores):
  %0 = kern.contract %w(%x) : (!w, !v) -> !v
  %1 = kern.contract max %a(%x) : (!scores, !v) -> !v
  kern.yield %0, %1 : !v, !v
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
