// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{needs at most 24 positive extents}}
      %r = rnn.view %v over [0] at strided<[1]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{needs a layout within each vector}}
      %r = rnn.view %v over [6] at strided<[1], offset: 1> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{with a stride for each extent}}
      %r = rnn.view %v over [2, 3] at strided<[1]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{gives one channel for each index}}
      %r = rnn.view %v over [5] at strided<[1]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{needs a layout within each vector}}
      %r = rnn.fold sum %v over [6] at [strided<[1]>] to strided<[-1]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{is the sum, max or min of one operand}}
      %r = rnn.fold max %v, %v over [6] at [strided<[1]>, strided<[1]>] to strided<[1]> : tensor<6xf32>, tensor<6xf32> -> tensor<6xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %x = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<6xf32> -> !rnn.seq<6>
    %h = rnn.cell "h"(%x) {slices = 1} : (!rnn.seq<6>) -> !rnn.seq<6> {
    ^bb0(%a: tensor<6xf32>):
      // expected-error @+1 {{cannot stand in a nest}}
      %r = rnn.take %a, %a : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
      rnn.yield %r : tensor<6xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %x = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<6xf32> -> !rnn.seq<6>
    // expected-error @+1 {{does not fall into 2 slices}}
    %h = rnn.cell "h"(%x) {slices = 2} : (!rnn.seq<6>) -> !rnn.seq<6> {
    ^bb0(%a: tensor<6xf32>):
      %r = rnn.view %a over [3, 2] at strided<[1, 3]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield %r : tensor<6xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %before = rnn.shift %h by [-1] : !rnn.seq<6>
    // expected-error @+1 {{does not fall into 3 slices}}
    %h = rnn.cell "h"(%before) {slices = 3, sweeps} : (!rnn.seq<6>) -> !rnn.seq<6> {
    ^bb0(%a: tensor<6xf32>):
      %r = rnn.view %a over [3, 2] at strided<[1, 3]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield %r : tensor<6xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %before = rnn.shift %h by [-2] : !rnn.seq<6>
    // expected-error @+1 {{can sweep only as a nest that reads itself one step away}}
    %h = rnn.cell "h"(%before) {slices = 1, sweeps} : (!rnn.seq<6>) -> !rnn.seq<6> {
    ^bb0(%a: tensor<6xf32>):
      %r = rnn.view %a over [3, 2] at strided<[1, 3]> : tensor<6xf32> -> tensor<6xf32>
      rnn.yield %r : tensor<6xf32>
    }
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %x = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<6xf32> -> !rnn.seq<6>
    // expected-error @+1 {{takes two inputs, and is the init of shifts by one step}}
    %start = rnn.restart every 4 from %x init %x : !rnn.seq<6>
    %before = rnn.shift %x by [-2] init %start : !rnn.seq<6>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %x = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<6xf32> -> !rnn.seq<6>
    // expected-error @+1 {{gives a tensor of [blocks, rows, 6]}}
    %ends = rnn.final last %x every 4 : !rnn.seq<6> -> tensor<?x6xf32>
    rnn.yield
  }
  return
}

// -----
func.func @f(%n: index, %v: tensor<6xf32>) {
  rnn.system steps(%n) rows(%n) {
    %x = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<6xf32> -> !rnn.seq<6>
    // expected-error @+1 {{has blocks only on one axis, without a fallback}}
    %ends = rnn.final last %x every 4 else %x : !rnn.seq<6> -> tensor<?x?x6xf32>
    rnn.yield
  }
  return
}
