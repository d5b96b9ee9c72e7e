// RUN: %inline-maps %s | %inline-maps | FileCheck %s
// RUN: rnnc-opt %s --mlir-print-op-generic | %inline-maps | FileCheck %s

// CHECK-LABEL: @types
// CHECK-SAME:  !kern.buffer<4xf32>, !kern.buffer<2x3xi16>, !kern.buffer<i1>
// CHECK-SAME:  !kern.weights<4 of 16 by{{ ?}}[8, 16], f32, onednn>
// CHECK-SAME:  !kern.weights<1 of 3 by{{ ?}}[5], f16, native>
// CHECK-SAME:  !kern.weights<1 of 3 by{{ ?}}[16384], i8, native>
func.func private @types(!kern.buffer<4xf32>, !kern.buffer<2x3xi16>, !kern.buffer<i1>,
                         !kern.weights<4 of 16 by [8, 16], f32, onednn>, !kern.weights<1 of 3 by [5], f16, native>,
                         !kern.weights<1 of 3 by [16384], i8, native>)

!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
!w = !kern.weights<2 of 4 by [4], f32, native>

// CHECK-LABEL: kern.kernel @gates reads 2 attributes {few_rows = 32 : i64, grain = 16 : i64, many_rows = 48 : i64, rows = 6 : i64} {
// CHECK:       %0:2 = kern.contract %arg2(%arg0) registers [4, 2] : (!kern.weights<{{.*}}>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
// CHECK-NEXT:  %1 = kern.contract logsumexp %arg3(%arg1) : (!kern.weights<{{.*}}>, tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT:  kern.yield %0#1, %1 : tensor<4xf32>, tensor<4xf32>
kern.kernel @gates reads 2 attributes {rows = 6, grain = 16, few_rows = 32, many_rows = 48} {
^bb0(%x: !v, %y: !v, %w: !w, %a: !kern.weights<1 of 4 by [4], f32, native>):
  %sums:2 = kern.contract %w(%x) registers [4, 2] : (!w, !v) -> (!v, !v)
  %scores = kern.contract logsumexp %a(%y) : (!kern.weights<1 of 4 by [4], f32, native>, !v) -> !v
  kern.yield %sums#1, %scores : !v, !v
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h", "g"] reads []
}

// CHECK-LABEL: @vectors
func.func @vectors(%t: index, %n: index, %x: tensor<?x?x4xf32>, %h0: !v, %lengths: tensor<?xi32>, %m: tensor<8x4xf32>) {
  // CHECK: kern.system steps(%arg0) rows(%arg1) lengths(%arg4 : tensor<?xi32>) plan @plan -> tensor<?x?x8xf32>, tensor<?x4xf32> {
  %r:2 = kern.system steps(%t) rows(%n) lengths(%lengths : tensor<?xi32>) plan @plan -> tensor<?x?x8xf32>, tensor<?x4xf32> {
    // CHECK-NEXT: %1 = kern.view %arg2[%arg1] at affine_map<(d0, d1, d2)[s0] -> (d0 + s0, d1, d2)> : tensor<?x?x4xf32> -> !kern.buffer<4xf32>
    %in = kern.view %x[%n] at affine_map<(t, n, c)[s] -> (t + s, n, c)> : tensor<?x?x4xf32> -> !b
    // CHECK-NEXT: %2 = kern.view %arg3 at affine_map<(d0, d1, d2) -> (d2)> : tensor<4xf32> -> !kern.buffer<4xf32>
    %init = kern.view %h0 at affine_map<(t, n, c) -> (c)> : !v -> !b
    // CHECK-NEXT: %[[ALL:.*]], %[[PARTS:.*]]:2 = kern.collect unpadded : tensor<?x?x8xf32> from !kern.buffer<4xf32>, !kern.buffer<4xf32>
    %all, %parts:2 = kern.collect unpadded : tensor<?x?x8xf32> from !b, !b
    // CHECK-NEXT: %[[END:.*]], %[[LAST:.*]] = kern.final last else %2 : tensor<?x4xf32> from !kern.buffer<4xf32>
    %end, %last = kern.final last else %init : tensor<?x4xf32> from !b
    // CHECK-NEXT: %h = kern.buffer "h" stride 16 home %[[PARTS]]#0 : !kern.buffer<4xf32>
    %0 = kern.buffer "h" stride 16 home %parts#0 : !b
    // CHECK-NEXT: %3 = kern.shift %h by [-2] init %2 : !kern.buffer<4xf32>
    %before = kern.shift %0 by [-2] init %init : !b
    // CHECK-NEXT: %4 = kern.pack %arg5, %arg5 at {{\[}}[4, 0, 0], [0, 2, 1]] : tensor<8x4xf32>, tensor<8x4xf32> -> !kern.weights<2 of 4 by
    %w = kern.pack %m, %m at [[4, 0, 0], [0, 2, 1]] : tensor<8x4xf32>, tensor<8x4xf32> -> !w
    %a = kern.pack %m at [[0, 0, 0]] : tensor<8x4xf32> -> !kern.weights<1 of 4 by [4], f32, native>
    // CHECK:      kern.statement "h" @gates(%1, %3) with(%4, %5) to(%h, %[[PARTS]]#0, %[[PARTS]]#1, %[[LAST]])
    // CHECK-SAME: from [0, 0, 1, 1] prefetch {{\[}}[], [1, 5]] : (!kern.buffer<4xf32>, !kern.buffer<4xf32>) (!kern.weights
    kern.statement "h" @gates(%in, %before) with(%w, %a) to(%0, %parts#0, %parts#1, %last) from [0, 0, 1, 1]
        prefetch [[], [1, 5]] : (!b, !b) (!w, !kern.weights<1 of 4 by [4], f32, native>) (!b, !b, !b, !b)
    // CHECK-NEXT: kern.yield %[[ALL]], %[[END]] : tensor<?x?x8xf32>, tensor<?x4xf32>
    kern.yield %all, %end : tensor<?x?x8xf32>, tensor<?x4xf32>
  }
  return
}

// A step may have any shape and any type of number.
// CHECK-LABEL: kern.kernel @widen reads 1 {
// CHECK:       %0:2 = kern.map(%arg0) : (tensor<2x3xi8>) -> (tensor<2x3xi32>, tensor<2x3xi8>) {
// CHECK-NEXT:  ^bb0(%arg2: i8):
// CHECK-NEXT:  %1 = arith.extsi %arg2 : i8 to i32
// CHECK-NEXT:  kern.yield %1, %arg2 : i32, i8
kern.kernel @widen reads 1 {
^bb0(%x: tensor<2x3xi8>, %shared: tensor<2x3xi8>):
  %r:2 = kern.map(%x) : (tensor<2x3xi8>) -> (tensor<2x3xi32>, tensor<2x3xi8>) {
  ^bb0(%e: i8):
    %wide = arith.extsi %e : i8 to i32
    kern.yield %wide, %e : i32, i8
  }
  kern.yield %r#0, %r#1 : tensor<2x3xi32>, tensor<2x3xi8>
}

sched.plan @grid sizes [-1, -1, -1] {
  sched.statement "m" width 6 writes ["m", "narrow"] reads []
}

// CHECK-LABEL: @matrices
// CHECK:       kern.system steps(%arg0, %arg0) rows(%arg0) plan @grid -> tensor<?x6xi32> {
// CHECK-NEXT:  kern.view {{.*}} : tensor<2x3xi8> -> !kern.buffer<2x3xi8>
// CHECK-NEXT:  kern.final first : tensor<?x6xi32> from !kern.buffer<2x3xi32>
// CHECK-NEXT:  %m = kern.buffer "m" : !kern.buffer<2x3xi32>
// CHECK-NEXT:  %2 = kern.shift %1 by [-1, 1] : !kern.buffer<2x3xi8>
// CHECK-NEXT:  kern.statement "m" @widen(%2) with(%arg1) to(%m, %{{.*}}) from [0, 0] : (!kern.buffer<2x3xi8>) (tensor<2x3xi8>) (!kern.buffer<2x3xi32>, !kern.buffer<2x3xi32>)
func.func @matrices(%n: index, %x: tensor<2x3xi8>) {
  %r = kern.system steps(%n, %n) rows(%n) plan @grid -> tensor<?x6xi32> {
    %in = kern.view %x at affine_map<(t, u, n, i, j) -> (i, j)> : tensor<2x3xi8> -> !kern.buffer<2x3xi8>
    %start, %first = kern.final first : tensor<?x6xi32> from !kern.buffer<2x3xi32>
    %m = kern.buffer "m" : !kern.buffer<2x3xi32>
    %diagonal = kern.shift %in by [-1, 1] : !kern.buffer<2x3xi8>
    kern.statement "m" @widen(%diagonal) with(%x) to(%m, %first) from [0, 0]
        : (!kern.buffer<2x3xi8>) (tensor<2x3xi8>) (!kern.buffer<2x3xi32>, !kern.buffer<2x3xi32>)
    kern.yield %start : tensor<?x6xi32>
  }
  return
}

// CHECK-LABEL: kern.kernel @next reads 1 attributes {beams = 3 : i64} {
kern.kernel @next reads 1 attributes {beams = 3} {
^bb0(%x: tensor<1xf32>, %table: tensor<3x1xf32>):
  %0 = rnn.lookup %table, %x : (tensor<3x1xf32>, tensor<1xf32>) -> tensor<1xf32>
  kern.yield %0 : tensor<1xf32>
}

sched.plan @search sizes [-1, -1] {
  sched.statement "done" width 1 writes ["done"] reads []
}

// CHECK-LABEL: @decoding
// CHECK:       kern.system steps(%arg0) rows(%arg0) plan @search attributes {beams = 3 : i64} {
// CHECK-NEXT:  %0 = kern.stop : !kern.buffer<1xf32>
// CHECK:       kern.statement "done" @next(%1) with(%arg1) to(%0) from [0] :
// CHECK-NEXT:  kern.yield{{$}}
func.func @decoding(%n: index, %table: tensor<3x1xf32>) {
  kern.system steps(%n) rows(%n) plan @search attributes {beams = 3} {
    %done = kern.stop : !kern.buffer<1xf32>
    %in = kern.view %table at affine_map<(t, n, c) -> (0, c)> : tensor<3x1xf32> -> !kern.buffer<1xf32>
    kern.statement "done" @next(%in) with(%table) to(%done) from [0]
        : (!kern.buffer<1xf32>) (tensor<3x1xf32>) (!kern.buffer<1xf32>)
    kern.yield
  }
  return
}

// CHECK-LABEL: @outer_sums
func.func @outer_sums(%x: tensor<?x?x4xf32>, %lengths: tensor<?xi32>) {
  // CHECK: kern.outer_sum onednn %arg0, %arg0 by %arg0 : tensor<?x?x4xf32>, tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<8x4xf32>
  %0 = kern.outer_sum onednn %x, %x by %x : tensor<?x?x4xf32>, tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<8x4xf32>
  // CHECK: kern.outer_sum native %arg0 by %arg0 lengths(%arg1 : tensor<?xi32>) {piece = 32 : i64, registers = array<i64: 4, 2>, steps = 16 : i64}
  %1 = kern.outer_sum native %x by %x lengths(%lengths : tensor<?xi32>) {piece = 32, steps = 16, registers = array<i64: 4, 2>}
      : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x4xf32>
  return
}
