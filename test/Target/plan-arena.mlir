// RUN: rnnc-opt %s --rnn-plan-arena | FileCheck %s --implicit-check-not=memref.alloc

// The third buffer takes the first one's place, so two of 1,024 bytes are enough.
// CHECK-LABEL: func.func @rnnc_arena_bytes
// CHECK:       %[[BYTES:c2048[a-z0-9_]*]] = arith.constant 2048
// CHECK-NEXT:  return %[[BYTES]]
func.func @rnnc_main(%context: !llvm.ptr, %sizes: !llvm.ptr, %tensors: !llvm.ptr,
                     %arena: !llvm.ptr, %weights: !llvm.ptr, %threads: i64) {
  %a = memref.alloc() : memref<256xf32>
  %b = memref.alloc() : memref<256xf32>
  %c = memref.alloc() : memref<256xf32>
  memref.copy %a, %b : memref<256xf32> to memref<256xf32>
  memref.copy %b, %c : memref<256xf32> to memref<256xf32>
  return
}
