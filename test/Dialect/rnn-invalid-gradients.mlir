// RUN: rnnc-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index, %v: tensor<4xf32>, %w: tensor<3xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{needs a gradient of each target's width}}
      %r = rnn.with_gradient %v to(%v : tensor<4xf32>) with(%w : tensor<3xf32>) : tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>) {
  rnn.system steps(%n) rows(%n) {
    %s = rnn.cell "c"() : () -> (!rnn.seq<4>) {
      // expected-error @+1 {{may lead only to the gradients of an rnn.with_gradient}}
      %g = rnn.gradient : tensor<4xf32>
      %sum = arith.addf %g, %v : tensor<4xf32>
      rnn.yield %sum : tensor<4xf32>
    }
    rnn.yield
  }
  return
}

// -----

func.func @f(%n: index, %v: tensor<4xf32>, %w: tensor<3xf32>) {
  rnn.system steps(%n) rows(%n) {
    rnn.cell "c"() : () -> () {
      // expected-error @+1 {{of its own width}}
      %g = rnn.gradient : tensor<3xf32>
      %r = rnn.with_gradient %v to(%w : tensor<3xf32>) with(%g : tensor<3xf32>) : tensor<4xf32>
      rnn.yield
    }
    rnn.yield
  }
  return
}

// -----

!narrow = tensor<?x?x4xf32>
!wide = tensor<?x?x5xf32>
func.func @f(%q: !narrow, %k: !wide) {
  // expected-error @+1 {{needs keys as wide as a query, and values as wide as a result}}
  %r:2 = rnn.memory_gradients %q, %q over %k, %k : (!narrow, !narrow, !wide, !wide) -> (!wide, !wide)
  return
}
