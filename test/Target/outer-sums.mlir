// DEFINE: %{lower} = rnnc-opt %s --rnn-build-entry --cpu-lower-kernels
// RUN: %{lower}="threads=2 cpu=x86-64-v4" | FileCheck %s --check-prefixes=CHECK,TEAM -DLANES=16
// RUN: %{lower}="threads=1 cpu=x86-64-v3" | FileCheck %s -DLANES=8 --implicit-check-not=rnn.parallel

// TEAM: call @outer_sum({{.*}}) {rnn.parallel}

// A register tile adds to the sums of the blocks before it.
// CHECK:      func.func private @product(
// CHECK:      vector.fma {{.*}} : vector<[[LANES]]xf32>
// CHECK:      %[[SUM:.*]] = arith.addf {{.*}} : vector<[[LANES]]xf32>
// CHECK:      llvm.store %[[SUM]]

// Each piece takes blocks of steps until none is left, and is then copied out.
// CHECK:      func.func private @outer_sum(
// CHECK:      llvm.intr.memset
// CHECK:      scf.while
// CHECK:      call @product(
// CHECK:      llvm.intr.memcpy
func.func @model(%a: tensor<900x2x20xf32> {rnn.name = "a"}, %b: tensor<900x2x40xf32> {rnn.name = "b"})
    -> (tensor<20x40xf32> {rnn.name = "sum"}) {
  %0 = kern.outer_sum native %a by %b {piece = 32, steps = 16, registers = array<i64: 2, 1>}
      : tensor<900x2x20xf32> by tensor<900x2x40xf32> -> tensor<20x40xf32>
  return %0 : tensor<20x40xf32>
}
