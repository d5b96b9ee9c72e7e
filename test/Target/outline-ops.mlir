// RUN: rnnc-opt %s --split-input-file --rnn-outline-ops='cpu=x86-64-v3 threads=2' | FileCheck %s

// Equal ops share one function. So little work is not worth a team.
// CHECK-LABEL:   func.func @rnnc_main
// CHECK-COUNT-2: call @op(
// CHECK:         func.func private @op(
// CHECK:         llvm.load {{.*}} vector<8xf32>
// CHECK-NOT:     func.func private @op
func.func @rnnc_main(%context: !llvm.ptr, %sizes: !llvm.ptr, %tensors: !llvm.ptr,
                     %arena: !llvm.ptr, %weights: !llvm.ptr, %threads: i64,
                     %a: memref<8xf32>, %b: memref<8xf32>, %c: memref<8xf32>) {
  memref.copy %a, %b : memref<8xf32> to memref<8xf32>
  memref.copy %b, %c : memref<8xf32> to memref<8xf32>
  return
}

// -----
// A product's sums start in registers, and stay there. The team shares its tiles.
// CHECK-LABEL: func.func @rnnc_main
// CHECK-NOT:   linalg.fill
// CHECK:       @shared_op
// CHECK:       scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>,
func.func @rnnc_main(%context: !llvm.ptr, %sizes: !llvm.ptr, %tensors: !llvm.ptr,
                     %arena: !llvm.ptr, %weights: !llvm.ptr, %threads: i64,
                     %a: memref<96x64xf32>, %b: memref<64x64xf32>, %c: memref<96x64xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<96x64xf32>)
  linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                                   affine_map<(i, j, k) -> (i, j)>],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<96x64xf32>, memref<64x64xf32>) outs(%c : memref<96x64xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %0 = arith.mulf %x, %y : f32
    %1 = arith.addf %sum, %0 : f32
    linalg.yield %1 : f32
  }
  return
}

// -----
// Where both factors run along the sum, its terms fill the vectors.
// CHECK-LABEL: func.func @rnnc_main
// CHECK:       arith.mulf {{.*}} : vector<8xf32>
// CHECK:       vector.reduction <add>
func.func @rnnc_main(%context: !llvm.ptr, %sizes: !llvm.ptr, %tensors: !llvm.ptr,
                     %arena: !llvm.ptr, %weights: !llvm.ptr, %threads: i64,
                     %a: memref<6x64xf32>, %b: memref<6x64xf32>, %c: memref<6xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i, k)>,
                                   affine_map<(i, k) -> (i)>],
                  iterator_types = ["parallel", "reduction"]}
      ins(%a, %b : memref<6x64xf32>, memref<6x64xf32>) outs(%c : memref<6xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %0 = arith.mulf %x, %y : f32
    %1 = arith.addf %sum, %0 fastmath<reassoc> : f32
    linalg.yield %1 : f32
  }
  return
}

// -----
// A read in the padding goes to an array of the filler, so no vector is masked.
// CHECK-LABEL: func.func @rnnc_main
// CHECK:       llvm.mlir.global private constant @repeated(dense<1.500000e+00> : tensor<16xf32>)
// CHECK:       %[[PLACE:.*]] = {{.*}}select {{.*}}!llvm.ptr
// CHECK:       llvm.load %[[PLACE]] {{.*}} vector<8xf32>
// CHECK-NOT:   select {{.*}}vector
func.func @rnnc_main(%context: !llvm.ptr, %sizes: !llvm.ptr, %tensors: !llvm.ptr,
                     %arena: !llvm.ptr, %weights: !llvm.ptr, %threads: i64,
                     %x: memref<6x16xf32>, %y: memref<8x16xf32>) {
  %zero = arith.constant 0 : index
  %six = arith.constant 6 : index
  %filler = arith.constant 1.5 : f32
  linalg.generic {indexing_maps = [affine_map<(t, c) -> (t, c)>], iterator_types = ["parallel", "parallel"]}
      outs(%y : memref<8x16xf32>) {
  ^bb0(%old: f32):
    %t = linalg.index 0 : index
    %c = linalg.index 1 : index
    %exists = arith.cmpi ult, %t, %six : index
    %row = arith.select %exists, %t, %zero : index
    %element = memref.load %x[%row, %c] : memref<6x16xf32>
    %padded = arith.select %exists, %element, %filler : f32
    linalg.yield %padded : f32
  }
  return
}
