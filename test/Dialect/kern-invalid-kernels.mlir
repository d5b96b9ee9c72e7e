// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

!v = tensor<4xf32>
// expected-error @+1 {{has fewer arguments than reads}}
kern.kernel @k reads 2 {
^bb0(%x: !v):
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
// expected-error @+1 {{needs rows that its beams divide}}
kern.kernel @k reads 1 attributes {beams = 4, rows = 6, grain = 16, few_rows = 16, many_rows = 16} {
^bb0(%x: !v):
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
// expected-error @+1 {{has rows, grain, few_rows and many_rows together, and the last three in multiples of 16}}
kern.kernel @k reads 1 attributes {rows = 6} {
^bb0(%x: !v):
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
// expected-error @+1 {{has rows, grain, few_rows and many_rows together, and the last three in multiples of 16}}
kern.kernel @k reads 1 attributes {rows = 6, grain = 16, few_rows = 16, many_rows = 24} {
^bb0(%x: !v):
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
// expected-error @+1 {{needs a grain that divides its channels}}
kern.kernel @k reads 1 attributes {rows = 6, grain = 32, few_rows = 16, many_rows = 16} {
^bb0(%x: !v):
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
// expected-error @+1 {{must yield tensors of static shape}}
kern.kernel @k reads 1 {
^bb0(%x: !v):
  kern.yield
}

// -----
// expected-error @+1 {{must yield tensors of static shape}}
kern.kernel @k reads 1 {
^bb0(%x: tensor<?xf32>):
  kern.yield %x : tensor<?xf32>
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
// expected-error @+1 {{needs register tiles of the same rows in all contractions}}
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  %0 = kern.contract %w(%x) registers [4] : (!w, !v) -> !v
  %1 = kern.contract %w(%x) registers [4, 2] : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  // expected-error @+1 {{cannot stand in a kernel}}
  %0 = tensor.empty() : !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  // expected-error @+1 {{cannot stand in a kernel}}
  %0 = rnn.with_gradient %x to() with() : !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  // expected-error @+1 {{must be its kernel's only result}}
  %0 = tensor.concat dim(0) %x, %x : (!v, !v) -> tensor<8xf32>
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !kern.weights<1 of 8 by [4], f32, native>):
  // expected-error @+1 {{must give sums of the kernel's own shape}}
  %0 = kern.contract %w(%x) : (!kern.weights<1 of 8 by [4], f32, native>, !v) -> tensor<8xf32>
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  %0 = math.tanh %x : !v
  // expected-error @+1 {{takes its vectors from reads, and all else from shared arguments}}
  %1 = kern.contract %w(%0) : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 2 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{takes its vectors from reads, and all else from shared arguments}}
  %0 = kern.contract %w(%x) : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v, %shared: !v):
  // expected-error @+1 {{takes only values of the kernel's own shape that differ from step to step}}
  %0 = arith.addf %x, %shared : !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 2 {
^bb0(%x: !v, %wide: tensor<8xf32>):
  // expected-error @+1 {{takes only values of the kernel's own shape that differ from step to step}}
  kern.yield %x, %wide : !v, tensor<8xf32>
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{needs a vector for each depth of its weights, and gives one for each gate}}
  %0 = kern.contract %w(%x, %x) : (!w, !v, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{needs a vector for each depth of its weights, and gives one for each gate}}
  %0:2 = kern.contract %w(%x) : (!w, !v) -> (!v, !v)
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!other = !kern.weights<2 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !other):
  // expected-error @+1 {{takes one native f32 matrix with a semiring}}
  %0:2 = kern.contract max %w(%x) : (!other, !v) -> (!v, !v)
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!other = !kern.weights<1 of 4 by [4], f16, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !other):
  // expected-error @+1 {{takes one native f32 matrix with a semiring}}
  %0 = kern.contract max %w(%x) : (!other, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!other = !kern.weights<1 of 4 by [4], f32, onednn>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !other):
  // expected-error @+1 {{takes one native f32 matrix with a semiring}}
  %0 = kern.contract max %w(%x) : (!other, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{needs register tiles of 1 to 32 rows, each with 1 to 32 panels}}
  %0 = kern.contract %w(%x) registers [] : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{needs register tiles of 1 to 32 rows, each with 1 to 32 panels}}
  %0 = kern.contract %w(%x) registers [4, 0] : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %w: !w):
  // expected-error @+1 {{needs register tiles of 1 to 32 rows, each with 1 to 32 panels}}
  %0 = kern.contract %w(%x) registers [64] : (!w, !v) -> !v
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  // expected-error @+1 {{needs tensors of one shape, and a body from their elements to those of its results}}
  %0 = kern.map(%x) : (!v) -> tensor<2x2xf32> {
  ^bb0(%e: f32):
    kern.yield %e : f32
  }
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  // expected-error @+1 {{needs tensors of one shape, and a body from their elements to those of its results}}
  %0 = kern.map(%x) : (!v) -> tensor<4xi32> {
  ^bb0(%e: i32):
    kern.yield %e : i32
  }
  kern.yield %x : !v
}

// -----
!v = tensor<4xf32>
kern.kernel @k reads 1 {
^bb0(%x: !v):
  %0 = kern.map(%x) : (!v) -> !v {
  ^bb0(%e: f32):
    // expected-error @+1 {{cannot stand in a map}}
    %1 = tensor.from_elements %e : tensor<1xf32>
    kern.yield %e : f32
  }
  kern.yield %x : !v
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{has piece, steps and registers together, and the first two in multiples of 16}}
  %0 = kern.outer_sum native %x by %x {piece = 16, steps = 16} : !steps by !steps -> tensor<4x4xf32>
  return
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{has piece, steps and registers together, and the first two in multiples of 16}}
  %0 = kern.outer_sum native %x by %x {piece = 16, steps = 8, registers = array<i64: 1>} : !steps by !steps -> tensor<4x4xf32>
  return
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{needs register tiles of 1 to 32 rows, each with 1 to 32 panels}}
  %0 = kern.outer_sum native %x by %x {piece = 16, steps = 16, registers = array<i64: 33>} : !steps by !steps -> tensor<4x4xf32>
  return
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{takes [steps..., rows, m] and [steps..., rows, n] to [m, n]}}
  %0 = kern.outer_sum native %x by %x : !steps by !steps -> tensor<4x8xf32>
  return
}

// -----
// expected-error @+1 {{is a nest, so it has only reads}}
kern.kernel @k reads 1 attributes {slices = 1} {
^bb0(%x: tensor<4xf32>, %shared: tensor<4xf32>):
  kern.yield %x : tensor<4xf32>
}

// -----
// expected-error @+1 {{does not fall into 3 slices}}
kern.kernel @k reads 1 attributes {slices = 3} {
^bb0(%x: tensor<4xf32>):
  kern.yield %x : tensor<4xf32>
}

// -----
!v = tensor<4xf32>
!small = !kern.weights<1 of 4 by [4], f32, inline>
!w = !kern.weights<1 of 4 by [4], f32, native>
kern.kernel @k reads 1 {
^bb0(%x: !v, %u: !small, %w: !w):
  %0 = kern.contract %u(%x) : (!small, !v) -> !v
  // expected-error @+1 {{cannot stand beside an inline product}}
  %1 = kern.contract %w(%x) : (!w, !v) -> !v
  kern.yield %0, %1 : !v, !v
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{is native or onednn}}
  %0 = kern.outer_sum inline %x by %x : !steps by !steps -> tensor<4x4xf32>
  return
}

// -----
!steps = tensor<?x?x4xf32>
func.func @f(%x: !steps) {
  // expected-error @+1 {{takes operands by token only with one axis of lengths}}
  %0 = kern.outer_sum native %x by %x {by_token = array<i64: 0>} : !steps by !steps -> tensor<4x4xf32>
  return
}
