// RUN: rnnc-opt %s --kern-block=cpu=x86-64-v2 | FileCheck %s -DTILES="2, 1, 1" -DTHREE="2, 1, 1"
// RUN: rnnc-opt %s --kern-block=cpu=x86-64-v3 | FileCheck %s -DTILES="4, 2, 2, 1, 1, 1" -DTHREE="4, 3, 2, 1, 1, 1"
// RUN: rnnc-opt %s --kern-block=cpu=x86-64-v4 | FileCheck %s -DTILES="4, 4, 4, 4, 4, 4" -DTHREE="4, 3, 3, 3, 3, 3, 3, 3"

// A choice that is in the file is kept.
// RUN: rnnc-opt %s --kern-block=cpu=x86-64-v2 | rnnc-opt --kern-block=cpu=x86-64-v4 \
// RUN:   | FileCheck %s -DTILES="2, 1, 1" -DTHREE="2, 1, 1"

// A quarter of this CPU's cache is 64 KiB.
// RUN: rnnc-opt %s --kern-block=cpu=haswell | FileCheck %s --check-prefix=SMALL
// SMALL: @long_tiles {{.*}} {few_rows = 64 : i64, grain = 64 : i64, many_rows = 64 : i64, rows = 48 : i64}

// RUN: rnnc-opt %s --kern-block="rows=10 tile-rows=2 prefetch=false" | FileCheck %s --check-prefix=TUNED
// TUNED: @long_tiles {{.*}} rows = 10 : i64}
// TUNED: registers [4, 2] :
// RUN: not rnnc-opt %s --kern-block=tile-rows=33 2>&1 | FileCheck %s --check-prefix=INVALID
// INVALID: error: kern-block has an invalid option

// RUN: not rnnc-opt %s --kern-block=cpu=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: no CPU is described as 'z80'; these are: x86-64-v2 {{.*}} znver4

!v = tensor<512xf32>
!b = !kern.buffer<512xf32>
!w = !kern.weights<1 of 512 by [512], f32, native>
!shallow = !kern.weights<1 of 512 by [128], f32, native>
!onednn = !kern.weights<1 of 512 by [512], f32, onednn>

func.func @f(%n: index, %m: tensor<512x512xf32>, %x: tensor<?x?x4xf32>) {
  %three = arith.constant 3 : index
  kern.system steps(%n) rows(%three) plan @plan {
    %a = kern.buffer "a" : !b
    %b = kern.buffer "b" : !b
    %w = kern.pack %m at [[0, 0, 0]] : tensor<512x512xf32> -> !w
    %u = kern.pack %m at [[0, 0, 0]] : tensor<512x512xf32> -> !onednn
    kern.statement "a" @long_tiles(%b) with(%w) to(%a) from [0] : (!b) (!w) (!b)
    kern.statement "b" @onednn(%a) with(%u) to(%b) from [0] : (!b) (!onednn) (!b)
    kern.yield
  }
  // CHECK: kern.outer_sum {{.*}} {piece = 256 : i64, registers = array<i64: [[TILES]]>, steps = 256 : i64}
  %0 = kern.outer_sum native %x by %x : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}

sched.plan @plan sizes [-1, 3] {
  sched.statement "a" width 512 writes ["a"] reads []
  sched.statement "b" width 512 writes ["b"] reads []
  sched.schedule "s" workers 1 {
    sched.tile "a" steps [100] rows 1 channels 192 time "{ [k, r, p] -> [0, k] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [2] rows 1 channels 512 time "{ [k, r, p] -> [1, k] }" worker "{ [k, r, p] -> [0] }"
  }
}

// 128 rows of operands fill a quarter of the cache, and so do 128 channels of weights.
// The grain divides both 192 and 512.
// CHECK: @long_tiles {{.*}} {few_rows = 128 : i64, grain = 64 : i64, many_rows = 128 : i64, rows = 128 : i64}
// CHECK: kern.contract %arg1(%arg0) registers {{\[}}[[TILES]]] prefetch
kern.kernel @long_tiles reads 1 {
^bb0(%x: !v, %w: !w):
  %0 = kern.contract %w(%x) : (!w, !v) -> !v
  kern.yield %0 : !v
}

// A tile has only two steps of three rows. oneDNN takes all channels, and needs no register tiles.
// CHECK: @onednn {{.*}} {few_rows = 512 : i64, grain = 512 : i64, many_rows = 512 : i64, rows = 6 : i64}
// CHECK: kern.contract %arg1(%arg0) :
kern.kernel @onednn reads 1 {
^bb0(%x: !v, %w: !onednn):
  %0 = kern.contract %w(%x) : (!onednn, !v) -> !v
  kern.yield %0 : !v
}

// A block has at most 16 panels. A row's hypotheses stay together.
// CHECK: @shallow {{.*}} few_rows = 256 : i64, grain = 512 : i64, many_rows = 256 : i64, rows = 5 : i64}
kern.kernel @shallow reads 1 attributes {beams = 5} {
^bb0(%x: tensor<128xf32>, %w: !shallow):
  %0 = kern.contract %w(%x) : (!shallow, tensor<128xf32>) -> !v
  kern.yield %0 : !v
}

// These weights stay in the first cache, so they need no prefetch.
// CHECK: @three_gates
// CHECK: registers {{\[}}[[THREE]]] :
!u = tensor<16xf32>
kern.kernel @three_gates reads 1 {
^bb0(%x: !u, %w: !kern.weights<3 of 16 by [16], f32, native>):
  %0:3 = kern.contract %w(%x) : (!kern.weights<3 of 16 by [16], f32, native>, !u) -> (!u, !u, !u)
  kern.yield %0#0 : !u
}

// CHECK: @given {{.*}} {few_rows = 32 : i64, grain = 16 : i64, many_rows = 48 : i64, rows = 7 : i64}
kern.kernel @given reads 1 attributes {rows = 7, grain = 16, few_rows = 32, many_rows = 48} {
^bb0(%x: !v):
  kern.yield %x : !v
}
