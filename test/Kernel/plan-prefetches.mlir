// RUN: rnnc-opt %s --kern-plan-prefetches | FileCheck %s

// A choice that is in the file is kept.
// RUN: sed '/statement "a" @/s/from \[0\]/& prefetch [[1]]/' %s | rnnc-opt --kern-plan-prefetches \
// RUN:   | FileCheck %s --check-prefix=GIVEN
// GIVEN: kern.statement "a" {{.*}} prefetch {{\[}}[1]] :

!v = tensor<32xf32>
!m = tensor<32x32xf32>
!b = !kern.buffer<32xf32>

// There is a list for each schedule below.
// CHECK: kern.statement "a" {{.*}} prefetch {{\[}}[], [], [0, 2], [0, 2], [0, 2]] :
// CHECK: kern.statement "b" {{.*}} prefetch {{\[}}[], [3], [0], [0], [0]] :
func.func @f(%n: index, %m: !m) {
  %r = kern.system steps(%n) rows(%n) plan @plan -> tensor<?x?x32xf32> {
    %in = kern.view %m at affine_map<(t, n, c) -> (0, c)> : !m -> !b
    %all, %part = kern.collect : tensor<?x?x32xf32> from !b
    %a = kern.buffer "a" : !b
    %b = kern.buffer "b" : !b
    %before = kern.shift %a by [-2] : !b
    kern.statement "a" @k(%before, %in) with(%m) to(%a) from [0] : (!b, !b) (!m) (!b)
    kern.statement "b" @k(%a, %b) with(%m) to(%b, %part) from [0, 0] : (!b, !b) (!m) (!b, !b)
    kern.yield %all : tensor<?x?x32xf32>
  }
  return
}

kern.kernel @k reads 2 {
^bb0(%whole: !v, %own: !v, %m: !m):
  %0 = rnn.matvec %m[0, 0], %whole : !m, !v -> !v
  %1 = arith.addf %0, %own : !v
  kern.yield %1 : !v
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "a" width 32 writes ["a"] reads []
  sched.statement "b" width 32 writes ["b"] reads []
  // Nothing leaves the core.
  sched.schedule "chunks" workers 1 when "[T] -> { : T > 40 }" {
    sched.tile "a" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [0] }"
  }
  // A result that is written step by step is asked for ahead.
  sched.schedule "steps" workers 1 when "[T] -> { : T > 30 }" {
    sched.tile "a" steps [1] rows 1 channels 32 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [1] rows 1 channels 32 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [0] }"
  }
  // "a" goes from one worker to the other.
  sched.schedule "wavefront" workers 2 when "[T] -> { : T > 20 }" {
    sched.tile "a" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [0] }"
    sched.tile "b" steps [2] rows 1 channels 32 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [1] }"
  }
  // A product reads the other worker's channels of "a"; the sum reads only its own of "b".
  sched.schedule "hidden" workers 2 when "[T] -> { : T > 10 }" {
    sched.tile "a" steps [2] rows 1 channels 16 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [p] }"
    sched.tile "b" steps [2] rows 1 channels 16 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [p] }"
  }
  // A shift may read another residue's steps.
  sched.schedule "residues" workers 2 {
    sched.tile "a" steps [2] residues 2 rows 1 channels 32 time "{ [k, r, p] -> [k, 0] }" worker "{ [k, r, p] -> [r] }"
    sched.tile "b" steps [2] residues 2 rows 1 channels 32 time "{ [k, r, p] -> [k, 1] }" worker "{ [k, r, p] -> [r] }"
  }
}
