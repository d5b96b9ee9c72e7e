// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  // expected-error @+1 {{has one or two axes, with lengths for all or for none}}
  kern.system steps(%n, %n, %n) rows(%n) plan @plan {
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index, %l: tensor<?xi32>) {
  // expected-error @+1 {{has one or two axes, with lengths for all or for none}}
  kern.system steps(%n, %n) rows(%n) lengths(%l : tensor<?xi32>) plan @plan {
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{cannot stand directly in a system}}
    %0 = arith.addi %n, %n : index
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
!steps = tensor<?x?x4xf32>
func.func @f(%n: index) {
  // expected-error @+1 {{must yield the tensor of each collect and final, and only yield it}}
  kern.system steps(%n) rows(%n) plan @plan {
    %all, %part = kern.collect : !steps from !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
func.func @f(%n: index, %x: !v) {
  // expected-error @+1 {{must yield the tensor of each collect and final, and only yield it}}
  %r = kern.system steps(%n) rows(%n) plan @plan -> !v {
    kern.yield %x : !v
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs one statement that writes each buffer}}
    %h = kern.buffer "h" : !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs one statement that writes each buffer}}
    %h = kern.buffer "h" : !b
    kern.statement "h" @k(%h) with(%s) to(%h, %h) from [0, 0] : (!b) (!v) (!b, !b)
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  // expected-error @+1 {{needs a plan with its sizes and its statements}}
  kern.system steps(%n) rows(%n) plan @plan {
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [7, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  // expected-error @+1 {{needs a plan with its sizes and its statements}}
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "g" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  // expected-error @+1 {{needs a plan with its sizes and its statements}}
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 8 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  // expected-error @+1 {{needs a plan with its sizes and its statements}}
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 attributes {rows = 1, grain = 32, few_rows = 16, many_rows = 16} {
^bb0(%x: tensor<32xf32>, %s: !v):
  kern.yield %x : tensor<32xf32>
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 32 writes ["h"] reads []
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{splits channels finer than the grain of @k}}
    sched.tile "h" steps [1] rows 1 channels 16 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !kern.buffer<32xf32>
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!kern.buffer<32xf32>) (!v) (!kern.buffer<32xf32>)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a map from (steps..., row, indices...) and its symbols to elements of its own type}}
    %in = kern.view %x at affine_map<(t, c) -> (c)> : !v -> !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a map from (steps..., row, indices...) and its symbols to elements of its own type}}
    %in = kern.view %x at affine_map<(t, n, c)[s] -> (c)> : !v -> !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a map from (steps..., row, indices...) and its symbols to elements of its own type}}
    %in = kern.view %x at affine_map<(t, n, c) -> (n, c)> : !v -> !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a map from (steps..., row, indices...) and its symbols to elements of its own type}}
    %in = kern.view %x at affine_map<(t, n, c) -> (c)> : !v -> !kern.buffer<4xi32>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{has a stride below its elements}}
    %h = kern.buffer "h" stride 5 : !kern.buffer<2x3xf32>
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a home that is part of a collect}}
    %g = kern.buffer "g" home %h : !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
!steps = tensor<?x?x4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %all, %part = kern.collect : !steps from !b
    // expected-error @+1 {{the home has the buffer's type}}
    %h = "kern.buffer"(%part) {name = "h"} : (!b) -> !kern.buffer<8xf32>
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs an offset of at most 1048576 steps for each axis}}
    %0 = kern.shift %h by [-1, 0] : !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs an offset of at most 1048576 steps for each axis}}
    %0 = kern.shift %h by [-1048577] : !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    %0 = kern.shift %h by [-1] : !b
    // expected-error @+1 {{reads a buffer or a view, and its init is a view}}
    %1 = kern.shift %0 by [-1] : !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{reads a buffer or a view, and its init is a view}}
    %0 = kern.shift %h by [-1] init %h : !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %in = kern.view %x at affine_map<(t, n, c) -> (c)> : !v -> !b
    %h = kern.buffer "h" : !kern.buffer<8xf32>
    // expected-error @+1 {{init has the source's type}}
    %0 = "kern.shift"(%h, %in) {offsets = array<i64: -1>} : (!kern.buffer<8xf32>, !b) -> !kern.buffer<8xf32>
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
!steps = tensor<?x?x4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan attributes {beams = 2} {
    // expected-error @+1 {{gives a tensor of its buffers' type, of rank 3 and with 8 channels}}
    %all, %part = kern.collect : !steps from !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{gives a tensor of its buffers' type, of rank 3 and with 4 channels}}
    %all, %part = kern.collect : tensor<?x?x4xi32> from !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
!steps = tensor<?x?x4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{gives a tensor of its buffers' type, of rank 2 and with 4 channels}}
    %end, %last = kern.final last : !steps from !b
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a fallback that is a view}}
    %end, %last = kern.final last else %h : tensor<?x4xf32> from !b
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %in = kern.view %x at affine_map<(t, n, c) -> (c)> : !v -> !b
    // expected-error @+1 {{the fallback has the buffer's type}}
    %0:2 = "kern.final"(%in) {end = 1 : i32} : (!b) -> (tensor<?x8xf32>, !kern.buffer<8xf32>)
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{stands once in a system of one axis, and has one channel}}
    %0 = kern.stop : !b
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{stands once in a system of one axis, and has one channel}}
    %0 = kern.stop : !kern.buffer<1xf32>
    %1 = kern.stop : !kern.buffer<1xf32>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n, %n) rows(%n) plan @plan {
    // expected-error @+1 {{stands once in a system of one axis, and has one channel}}
    %0 = kern.stop : !kern.buffer<1xf32>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a matrix and a window for each gate and depth}}
    %w = kern.pack %m at [[0, 0, 0]] : tensor<8x4xf32> -> !kern.weights<2 of 4 by [4], f32, native>
    kern.yield
  }
  return
}

// -----
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{needs a matrix and a window for each gate and depth}}
    %w = kern.pack %m at [[0, 0]] : tensor<8x4xf32> -> !w
    kern.yield
  }
  return
}

// -----
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{has a window outside its matrix}}
    %w = kern.pack %m at [[5, 0, 0]] : tensor<8x4xf32> -> !w
    kern.yield
  }
  return
}

// -----
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{has a window outside its matrix}}
    %w = kern.pack %m at [[0, -1, 0]] : tensor<8x4xf32> -> !w
    kern.yield
  }
  return
}

// -----
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{has a window outside its matrix}}
    %w = kern.pack %m at [[4, 0, 1]] : tensor<8x4xf32> -> !w
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{can narrow only constants}}
    %w = kern.pack %m at [[0, 0, 0]] : tensor<8x4xf32> -> !kern.weights<1 of 4 by [4], f16, native>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index, %m: tensor<8x4xi16>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{makes ui8 weights of i16 matrices, and of no others}}
    %w = kern.pack %m at [[0, 0, 0]] : tensor<8x4xi16> -> !kern.weights<1 of 4 by [4], f32, native>
    kern.yield
  }
  return
}

// -----
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %m: tensor<8x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{serves one statement}}
    %w = kern.pack %m at [[0, 0, 0]] : tensor<8x4xf32> -> !w
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
!steps = tensor<?x?x4xf32>
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %all, %part = kern.collect : !steps from !b
    // expected-error @+1 {{reads buffers, views and shifts, and writes buffers, collects, finals and stops}}
    kern.statement "h" @k(%part) with(%s) to(%part) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %x: !v, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %in = kern.view %x at affine_map<(t, n, c) -> (c)> : !v -> !b
    // expected-error @+1 {{reads buffers, views and shifts, and writes buffers, collects, finals and stops}}
    kern.statement "h" @k(%in) with(%s) to(%in) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!b = !kern.buffer<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
func.func @f(%n: index, %w: !w) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{shares only tensors and packs}}
    kern.statement "h" @k(%h) with(%w) to(%h) from [0] : (!b) (!w) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{prefetches what it neither reads nor writes}}
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] prefetch [[2]] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a kernel that takes its operands and its beams}}
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %table: tensor<4x4xf32>):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a kernel that takes its operands and its beams}}
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan attributes {beams = 2} {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a kernel that takes its operands and its beams}}
    kern.statement "h" @k(%h) with(%s) to(%h) from [0] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    // expected-error @+1 {{needs a result of its kernel for each write}}
    kern.statement "h" @k(%h) with(%s) to(%h) from [1] : (!b) (!v) (!b)
    kern.yield
  }
  return
}

// -----
!v = tensor<4xf32>
!b = !kern.buffer<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %s: !v):
  kern.yield %x : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 4 writes ["h"] reads []
}
func.func @f(%n: index, %x: !v, %s: !v) {
  kern.system steps(%n) rows(%n) plan @plan {
    %in = kern.view %x at affine_map<(t, n, c) -> (c)> : !v -> !b
    %h = kern.buffer "h" : !kern.buffer<4xi32>
    // expected-error @+1 {{needs a result of its kernel for each write}}
    kern.statement "h" @k(%in) with(%s) to(%h) from [0] : (!b) (!v) (!kern.buffer<4xi32>)
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n, %n) rows(%n) plan @plan {
    %b = kern.buffer "b" : !kern.buffer<4xf32>
    // expected-error @+1 {{takes two views, on one axis}}
    %r = kern.restart every 4 from %b init %b : !kern.buffer<4xf32>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index) {
  kern.system steps(%n, %n) rows(%n) plan @plan {
    // expected-error @+1 {{has blocks only on one axis, without a fallback}}
    %t, %b = kern.final last every 4 : tensor<?x?x4xf32> from !kern.buffer<4xf32>
    kern.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<?x?x4xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    // expected-error @+1 {{is by token only with one axis of lengths}}
    %0 = kern.view %x at affine_map<(t, n, c) -> (t, n, c)> by_token : tensor<?x?x4xf32> -> !kern.buffer<4xf32>
    kern.yield
  }
  return
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%n: index) {
  %r = kern.system steps(%n) rows(%n) plan @plan -> !steps {
    // expected-error @+1 {{has no padding by token, so it must be unpadded}}
    %all, %part = kern.collect by_token : !steps from !kern.buffer<4xf32>
    kern.yield %all : !steps
  }
  return
}

// -----
!v = tensor<64xf32>
!b = !kern.buffer<64xf32>
!w = !kern.weights<1 of 64 by [64], f32, onednn>
func.func @f(%n: index, %m: tensor<64x64xf32>) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    %w = kern.pack %m at [[0, 0, 0]] : tensor<64x64xf32> -> !w
    kern.statement "h" @k(%h) with(%w) to(%h) from [0] : (!b) (!w) (!b)
    kern.yield
  }
  return
}
kern.kernel @k reads 1 attributes {rows = 1, grain = 16, few_rows = 32, many_rows = 32} {
^bb0(%x: !v, %w: !w):
  %0 = kern.contract %w(%x) : (!w, !v) -> !v
  kern.yield %0 : !v
}
sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 64 writes ["h"] reads []
  sched.schedule "s" workers 1 {
    // expected-error @+1 {{splits a block of channels that @k takes whole}}
    sched.tile "h" steps [1] rows 1 channels 48 time "{ [k, r, p] -> [k] }" worker "{ [k, r, p] -> [0] }"
  }
}
