// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  // expected-error @+1 {{has 1 to 256 beams}}
  rnn.system steps(%n) rows(%n) attributes {beams = 0} {
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>) {
  rnn.system steps(%n) rows(%n) {
    %s = rnn.input %v at affine_map<(t, n, c) -> (c)> : tensor<4xf32> -> !rnn.seq<4>
    // expected-error @+1 {{reads one channel}}
    rnn.stop %s : !rnn.seq<4>
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{takes one index, and gives one row}}
      %r = rnn.lookup %m, %v : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{gives one channel for each index}}
      %r = rnn.take %v, %i : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{takes one value for each index}}
      %r = rnn.scatter %v, %i : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{does not fit its vectors}}
      %r = rnn.semiring_product max %m, %v : (tensor<3x4xf32>, tensor<4xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{a row and a column in range}}
      %r = rnn.sparse_product max %v {rows = array<i32: 0>, columns = array<i32: 4>, weights = array<f32: 1.0>} : (tensor<4xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{at most all logits}}
      %r = rnn.top_k %i : (tensor<1xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{gives one channel}}
      %r = rnn.hypothesis : tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{keeps its source's width}}
      %r = rnn.follow %v, %i : (tensor<4xf32>, tensor<1xf32>) -> tensor<1xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{gives three channels}}
      %r = rnn.rank %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{keys as wide as a query}}
      %r = rnn.attend %v, %k, %k : (tensor<4xf32>, tensor<?x?x5xf32>, tensor<?x?x5xf32>) -> tensor<5xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %i: tensor<1xf32>, %m: tensor<3x4xf32>, %k: tensor<?x?x5xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{keeps its query's width}}
      %r = rnn.query_gradient %v, %v, %k, %k : (tensor<4xf32>, tensor<4xf32>, tensor<?x?x5xf32>, tensor<?x?x5xf32>) -> tensor<1xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %i: tensor<1xf32>) {
  rnn.system steps(%n) rows(%n) {
    %s = rnn.input %i at affine_map<(t, n, c) -> (c)> : tensor<1xf32> -> !rnn.seq<1>
    // expected-error @+1 {{a sequence that can stop cannot read a later step}}
    %next = rnn.shift %s by [1] : !rnn.seq<1>
    rnn.stop %s : !rnn.seq<1>
    rnn.yield
  }
  return
}
