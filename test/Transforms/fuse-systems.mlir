// RUN: rnnc-opt %s --rnn-fuse-systems | FileCheck %s

#same = affine_map<(t, n, c) -> (t, n, c)>
#swapped = affine_map<(t, n, c) -> (n, t, c)>
!all = tensor<?x?x4xf32>

// CHECK-LABEL: @step_for_step
// CHECK:       rnn.system
// CHECK-NOT:   rnn.system
// CHECK:       rnn.cell "link"
func.func @step_for_step(%t: index, %x: !all) -> !all {
  %a = rnn.system steps(%t) rows(%t) -> !all {
    %in = rnn.input %x at #same : !all -> !rnn.seq<4>
    %out = rnn.collect %in : !rnn.seq<4> -> !all
    rnn.yield %out : !all
  }
  %b = rnn.system steps(%t) rows(%t) -> !all {
    %in = rnn.input %a at #same : !all -> !rnn.seq<4>
    %out = rnn.collect %in : !rnn.seq<4> -> !all
    rnn.yield %out : !all
  }
  return %b : !all
}

// CHECK-LABEL:   @transposed
// CHECK-COUNT-2: rnn.system
func.func @transposed(%t: index, %x: !all) -> !all {
  %a = rnn.system steps(%t) rows(%t) -> !all {
    %in = rnn.input %x at #same : !all -> !rnn.seq<4>
    %out = rnn.collect %in : !rnn.seq<4> -> !all
    rnn.yield %out : !all
  }
  %b = rnn.system steps(%t) rows(%t) -> !all {
    %in = rnn.input %a at #swapped : !all -> !rnn.seq<4>
    %out = rnn.collect %in : !rnn.seq<4> -> !all
    rnn.yield %out : !all
  }
  return %b : !all
}
