// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{a sequence has 1 to 4194304 channels, not 0}}
func.func private @f(!rnn.seq<0>)

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  // expected-error @+1 {{has one or two axes of steps, not 3}}
  rnn.system steps(%n, %n, %n) rows(%n) {
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  // expected-error @+1 {{needs lengths for every axis or for none}}
  rnn.system steps(%n, %n) rows(%n) lengths(%l : tensor<?xi32>) {
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    // expected-error @+1 {{cannot stand directly in a system}}
    %0 = arith.constant 0 : index
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  // expected-error @+1 {{must yield one collect or final for each result}}
  %r = rnn.system steps(%n) rows(%n) -> tensor<?x4xf32> {
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    // expected-error @+1 {{no order of steps satisfies this cycle: c at t needs c at t}}
    %c = rnn.cell "c"(%c) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    // expected-error @+1 {{needs a map from (steps..., row, channel)}}
    %in = rnn.input %x at affine_map<(t, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %all = rnn.collect %in : !rnn.seq<4> -> tensor<?x?x4xf32>
    // expected-error @+1 {{must read a tensor from outside the system}}
    %again = rnn.input %all at affine_map<(t, n, c) -> (t, n, c)> : tensor<?x?x4xf32> -> !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{needs one offset for each axis}}
    %s = rnn.shift %in by [-1, 0] : !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{reaches further than 1048576 steps}}
    %s = rnn.shift %in by [-2000000] : !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %s = rnn.shift %in by [-1] : !rnn.seq<4>
    // expected-error @+1 {{needs an init that is an input}}
    %again = rnn.shift %in by [-1] init %s : !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %s = rnn.shift %in by [-1] : !rnn.seq<4>
    // expected-error @+1 {{cannot take a shifted sequence}}
    %again = rnn.shift %s by [-1] : !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{needs one vector argument for each sequence it reads}}
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<5xf32>):
      rnn.yield %v : tensor<5xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{must yield one vector for each result}}
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      rnn.yield %v, %v : tensor<4xf32>, tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      // expected-error @+1 {{cannot stand in a cell}}
      %0 = tensor.empty() : tensor<4xf32>
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{gives a tensor of [steps..., rows, 4]}}
    %all = rnn.collect %in : !rnn.seq<4> -> tensor<?x?x5xf32>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{gives a tensor of [rows, 4]}}
    %end = rnn.final last %in : !rnn.seq<4> -> tensor<?x5xf32>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{needs a fallback that is an input and ignores the step}}
    %end = rnn.final last %in else %in : !rnn.seq<4> -> tensor<?x4xf32>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      // expected-error @+1 {{has a window outside its matrix}}
      %0 = rnn.matvec %x[1, 0], %v : tensor<4x4xf32>, tensor<4xf32> -> tensor<4xf32>
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      // expected-error @+1 {{gives one channel}}
      %0 = rnn.reduce sum %v : tensor<4xf32> -> tensor<2xf32>
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %x: tensor<4x4xf32>, %l: tensor<?xi32>) {
  rnn.system steps(%n) rows(%n) {
    %in = rnn.input %x at affine_map<(t, n, c) -> (t, c)> : tensor<4x4xf32> -> !rnn.seq<4>
    %c = rnn.cell "c"(%in) : (!rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>):
      // expected-error @+1 {{takes one channel}}
      %0 = rnn.broadcast %v : tensor<4xf32> -> tensor<8xf32>
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%x: tensor<?x?x4xf32>) {
  // expected-error @+1 {{takes [steps..., rows, m] and [steps..., rows, n] to [m, n]}}
  %0 = rnn.outer_sum %x by %x : tensor<?x?x4xf32> by tensor<?x?x4xf32> -> tensor<4x5xf32>
  return
}

// -----
func.func @f(%n: index) {
  rnn.system steps(%n, %n) rows(%n) {
    %up = rnn.shift %c by [0, -1] : !rnn.seq<4>
    %down = rnn.shift %c by [0, 1] : !rnn.seq<4>
    // expected-error @+1 {{c at t, u needs c at t, u+1, and c at t, u needs c at t, u-1 (the first axis is the outer one)}}
    %c = rnn.cell "c"(%up, %down) : (!rnn.seq<4>, !rnn.seq<4>) -> !rnn.seq<4> {
    ^bb0(%v: tensor<4xf32>, %w: tensor<4xf32>):
      rnn.yield %v : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %s: !rnn.seq<4>, %init: !rnn.seq<5>) {
  rnn.system steps(%n) rows(%n) {
    // expected-error @+1 {{init has the source's type}}
    %0 = "rnn.shift"(%s, %init) {offsets = array<i64: -1>} : (!rnn.seq<4>, !rnn.seq<5>) -> !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %s: !rnn.seq<4>, %fallback: !rnn.seq<5>) {
  rnn.system steps(%n) rows(%n) {
    // expected-error @+1 {{the fallback has the source's type}}
    %0 = "rnn.final"(%s, %fallback) {end = 1 : i32} : (!rnn.seq<4>, !rnn.seq<5>) -> tensor<?x4xf32>
    rnn.yield
  }
  return
}
