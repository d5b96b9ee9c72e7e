// RUN: rnnc-opt %s --kern-merge-gates | FileCheck %s --implicit-check-not=rnn.matvec --implicit-check-not=rnn.semiring

!v = tensor<4xf32>
!m = tensor<8x8xf32>
!square = tensor<4x4xf32>
!b = !kern.buffer<4xf32>

// The statement passes packs in place of matrices.
// CHECK:      %[[GATES:.*]] = kern.pack %arg1, %arg2, %arg1, %arg2 at {{\[}}[0, 0, 0], [0, 4, 0], [4, 0, 0], [4, 4, 1]]
// CHECK-SAME: !kern.weights<2 of 4 by{{ ?}}[4, 4], f32, native>
// CHECK-NEXT: %[[ALONE:.*]] = kern.pack %arg1 at {{\[}}[2, 3, 0]] {{.*}} !kern.weights<1 of 4 by{{ ?}}[4], f32, native>
// CHECK-NEXT: %[[SCORES:.*]] = kern.pack %arg3 at {{\[}}[0, 0, 1]]
// CHECK-NEXT: kern.statement "h" @k(%h, %h) with(%[[GATES]], %[[ALONE]], %[[SCORES]]) to
func.func @f(%n: index, %w: !m, %u: !m, %a: !square) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    kern.statement "h" @k(%h, %h) with(%w, %u, %a) to(%h) from [0] : (!b, !b) (!m, !m, !square) (!b)
    kern.yield
  }
  return
}

// Two sums on the same operands merge, in whatever order their terms stand. A product on other operands stays apart.
// CHECK-LABEL: kern.kernel @k
// CHECK:       %[[SUMS:.*]]:2 = kern.contract %arg2(%arg0, %arg1)
// CHECK-NEXT:  %[[OTHER:.*]] = kern.contract %arg3(%arg1)
// CHECK-NEXT:  %[[BEST:.*]] = kern.contract max %arg4(%arg0)
// CHECK-NEXT:  %[[BIASED:.*]] = arith.addf %[[SUMS]]#1, %arg0
// CHECK-NEXT:  kern.yield %[[SUMS]]#0, %[[BIASED]], %[[OTHER]], %[[BEST]]
kern.kernel @k reads 2 {
^bb0(%x: !v, %h: !v, %w: !m, %u: !m, %a: !square):
  %0 = rnn.matvec %w[0, 0], %x : !m, !v -> !v
  %1 = rnn.matvec %u[0, 4], %h : !m, !v -> !v
  %first = arith.addf %0, %1 : !v
  %2 = rnn.matvec transposed %u[4, 4], %h : !m, !v -> !v
  %3 = arith.addf %2, %x : !v
  %4 = rnn.matvec %w[4, 0], %x : !m, !v -> !v
  %second = arith.addf %3, %4 : !v
  %other = rnn.matvec %w[2, 3], %h : !m, !v -> !v
  %best = rnn.semiring_product max transposed %a, %x : (!square, !v) -> !v
  kern.yield %first, %second, %other, %best : !v, !v, !v, !v
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
