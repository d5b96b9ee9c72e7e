// RUN: rnnc-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: rnn.decode max %{{.*}} room %{{.*}} lengths
func.func @best(%x: tensor<?x?x2xf32>, %room: index, %lengths: tensor<?xi32>) {
  %0:4 = rnn.decode max %x room %room lengths %lengths
      {states = array<i32: 0, 1, 0, 2, 2, 0>, arcs = array<i32: 2, 7, 0, 0, 0, 8, 0, 1>,
       start = 0, beam = 9.0 : f32, active = 5}
      : (tensor<?x?x2xf32>, index, tensor<?xi32>)
      -> (tensor<?xf32>, tensor<?x?xi32>, tensor<?x?xi32>, tensor<?xi32>)
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{with max, labels, steps and a count}}
  %0 = rnn.decode max %x room %room
      {states = array<i32: 0, 1, 0>, arcs = array<i32: 1, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{an active state}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 1, 0>, arcs = array<i32: 1, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 0}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{must start at one of its states}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 1, 0>, arcs = array<i32: 1, 0, 0, 0>,
       start = 1, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{arcs are out of order}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 2, 0>, arcs = array<i32: 1, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{reads no channel, or leads to no state}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 1, 0>, arcs = array<i32: 3, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{sorted by cost}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 2, 0>, arcs = array<i32: 1, 0, 1065353216, 0, 1, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}

// -----
func.func @f(%x: tensor<?x?x2xf32>, %room: index) {
  // expected-error @+1 {{leads to no higher state}}
  %0 = rnn.decode logsumexp %x room %room
      {states = array<i32: 0, 0, 0>, arcs = array<i32: 0, 0, 0, 0>,
       start = 0, beam = 9.0 : f32, active = 1}
      : (tensor<?x?x2xf32>, index) -> tensor<?xf32>
  return
}
