// No verifier reads the attributes of @model, so a pass that needs its signature does.
// RUN: rnnc-opt %s --rnn-differentiate --split-input-file --verify-diagnostics

// expected-error @+1 {{no function @model of one block}}
module {
  func.func private @other()
}

// -----
// expected-error @+1 {{no function @model of one block}}
module {
  func.func private @model()
}

// -----
// expected-error @+1 {{this file needs a newer rnnc: it has version 1000}}
func.func @model() attributes {rnn.version = 1000} {
  return
}

// -----
// expected-error @+1 {{argument 0 needs rnn.name, a supported element type and, if its shape is open, an rnn.shape of the sizes}}
func.func @model(%x: tensor<4xf32>) {
  return
}

// -----
// expected-error @+1 {{argument 0 needs rnn.name, a supported element type}}
func.func @model(%x: tensor<4xbf16> {rnn.name = "x"}) {
  return
}

// -----
// expected-error @+1 {{argument 1 needs rnn.name, a supported element type and, if its shape is open}}
func.func @model(%n: index {rnn.name = "N"}, %x: tensor<?xf32> {rnn.name = "x"}) {
  return
}

// -----
// expected-error @+1 {{result 0 needs rnn.name}}
func.func @model(%x: tensor<4xf32> {rnn.name = "x"}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----
// expected-error @+1 {{input 'x': each extent must be a number or a size}}
func.func @model(%n: index {rnn.name = "N"},
                 %x: tensor<?xf32> {rnn.name = "x", rnn.shape = affine_map<()[n] -> (n + 1)>}) {
  return
}

// -----
// expected-error @+1 {{state 'h' needs an output of its own type and shape}}
func.func @model(%h: tensor<4xf32> {rnn.name = "h", rnn.state = 0}) {
  return
}

// -----
// expected-error @+1 {{state 'h' needs an output of its own type and shape}}
func.func @model(%x: tensor<5xf32> {rnn.name = "x"}, %h: tensor<4xf32> {rnn.name = "h", rnn.state = 0})
    -> (tensor<5xf32> {rnn.name = "y"}) {
  return %x : tensor<5xf32>
}

// -----
// expected-error @+1 {{rnn.requires holds [map, message] pairs}}
func.func @model() attributes {rnn.requires = [["no map"]]} {
  return
}

// -----
func.func @model(%m: index {rnn.name = "M"}, %n: index {rnn.name = "N"}, %x: tensor<i64> {rnn.name = "x"}) {
  // expected-error @+1 {{must stand in @model itself, once for each of the last sizes}}
  rnn.find_size 0, %x : tensor<i64>
  return
}

// -----
func.func @model(%m: index {rnn.name = "M"}, %x: tensor<i64> {rnn.name = "x"},
                 %y: tensor<?xf32> {rnn.name = "y", rnn.shape = affine_map<()[m] -> (m)>}) {
  // expected-error @+1 {{finds a size of the input 'y'}}
  rnn.find_size 0, %x : tensor<i64>
  return
}
