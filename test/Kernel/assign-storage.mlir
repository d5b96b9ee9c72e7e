// RUN: rnnc-opt %s --kern-assign-storage | FileCheck %s

// RUN: not rnnc-opt %s --kern-assign-storage=cpu=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: no CPU is described as 'z80'

!v = tensor<256xf32>
!b = !kern.buffer<256xf32>
!bytes = !kern.buffer<2x35xi8>

func.func @f(%n: index, %shared: !v) {
  %r = kern.system steps(%n) rows(%n) plan @plan -> tensor<?x?x256xf32> {
    // CHECK: %{{.*}}, %[[PART:.*]] = kern.collect
    %all, %part = kern.collect : tensor<?x?x256xf32> from !b
    // Rows 1 KiB apart would crowd the same cache sets. Only a result that is collected has a home.
    // CHECK-NEXT: kern.buffer "h" stride 272 home %[[PART]] :
    // CHECK-NEXT: kern.buffer "c" stride 272 :
    %h = kern.buffer "h" : !b
    %c = kern.buffer "c" : !b
    // A choice that is in the file is kept.
    // CHECK-NEXT: kern.buffer "given" stride 300 :
    %given = kern.buffer "given" stride 300 : !b
    // Seventy bytes take two cache lines.
    // CHECK-NEXT: kern.buffer "bytes" stride 128 :
    %bytes = kern.buffer "bytes" : !bytes
    kern.statement "h" @pair(%h, %c) with(%shared) to(%h, %c, %given, %part) from [0, 1, 0, 0]
        : (!b, !b) (!v) (!b, !b, !b, !b)
    kern.statement "bytes" @copy(%bytes) with(%shared) to(%bytes) from [0] : (!bytes) (!v) (!bytes)
    kern.yield %all : tensor<?x?x256xf32>
  }
  return
}

kern.kernel @pair reads 2 {
^bb0(%h: !v, %c: !v, %shared: !v):
  kern.yield %c, %h : !v, !v
}

kern.kernel @copy reads 1 {
^bb0(%x: tensor<2x35xi8>, %shared: !v):
  kern.yield %x : tensor<2x35xi8>
}

sched.plan @plan sizes [-1, -1] {
  sched.statement "h" width 256 writes ["h", "c", "given"] reads []
  sched.statement "bytes" width 70 writes ["bytes"] reads []
}
