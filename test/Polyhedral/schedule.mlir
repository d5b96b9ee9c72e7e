// RUN: rnnc-opt %s --sched-schedule="kind=wavefront chunk=4" --sched-storage --sched-verify \
// RUN:   | FileCheck %s --check-prefix=WAVE
// RUN: rnnc-opt %s --sched-schedule="kind=hidden chunk=4" --sched-verify | FileCheck %s --check-prefix=HIDDEN
// RUN: rnnc-opt %s --sched-schedule | FileCheck %s --check-prefix=AUTO
// RUN: not rnnc-opt %s --sched-schedule="kind=diagonal" 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// WAVE: sched.tile "low" {{.*}} [0, floor(k/4) + [[#FIRST:]], {{.*}} -> [0] }"
// WAVE: sched.tile "high" {{.*}} [0, floor(k/4) + [[#FIRST+1]], {{.*}} -> [1] }"
// The other thread may fall a chunk behind; a layer's own state needs two steps.
// WAVE: sched.ring "x" steps 8
// WAVE: sched.ring "y" steps 2

// HIDDEN: sched.tile "low" steps [1] rows 1 channels 128 {{.*}} worker "{ [k, r, p] -> [p] }"

// Open sizes get variants, and a team of one has its own.
// AUTO: sched.schedule "{{.*}}" workers 2 when "{{.*}}P >= 2
// AUTO: sched.schedule "sequential" workers 1 {

// UNKNOWN: sched-schedule has an invalid option
sched.plan @plan sizes [-1, -1] {
  sched.statement "low" width 256 writes ["x"]
      reads ["{ [t, n, c] -> x[t - 1, n, k] : 0 <= k < 256 }"] {macs = 65536}
  sched.statement "high" width 256 writes ["y"]
      reads ["{ [t, n, c] -> x[t, n, c] }", "{ [t, n, c] -> y[t - 1, n, k] : 0 <= k < 256 }"] {macs = 65536}
}
