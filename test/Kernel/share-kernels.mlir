// RUN: rnnc-opt %s --kern-share-kernels | FileCheck %s --implicit-check-not=kern.kernel

!v = tensor<1xf32>
!m = tensor<4x1xf32>
!b = !kern.buffer<1xf32>

// CHECK: kern.statement "h" @tanh(
func.func @f(%n: index, %m: !m) {
  kern.system steps(%n) rows(%n) plan @plan {
    %h = kern.buffer "h" : !b
    kern.statement "h" @again(%h) with(%m) to(%h) from [0] : (!b) (!m) (!b)
    kern.yield
  }
  return
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 1 writes ["h"] reads []
}

// CHECK: kern.kernel @tanh
kern.kernel @tanh reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = math.tanh %x : !v
  kern.yield %0 : !v
}
kern.kernel @again reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = math.tanh %x : !v
  kern.yield %0 : !v
}

// CHECK: kern.kernel @other_body
kern.kernel @other_body reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = math.exp %x : !v
  kern.yield %0 : !v
}

// CHECK: kern.kernel @other_beams
kern.kernel @other_beams reads 1 attributes {beams = 2} {
^bb0(%x: !v, %table: !m):
  %0 = math.tanh %x : !v
  kern.yield %0 : !v
}

// A bad index is reported with its line.
// CHECK: kern.kernel @lookup
// CHECK: kern.kernel @other_line
kern.kernel @lookup reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = rnn.lookup %table, %x : (!m, !v) -> !v loc("model.rnn":3:1)
  kern.yield %0 : !v
}
kern.kernel @same_line reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = rnn.lookup %table, %x : (!m, !v) -> !v loc("model.rnn":3:1)
  kern.yield %0 : !v
}
kern.kernel @other_line reads 1 {
^bb0(%x: !v, %table: !m):
  %0 = rnn.lookup %table, %x : (!m, !v) -> !v loc("model.rnn":4:1)
  kern.yield %0 : !v
}
