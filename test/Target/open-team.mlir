// RUN: rnnc-opt %s --split-input-file --rnn-open-team --verify-diagnostics | FileCheck %s

func.func private @system(i64, i64, i64)
func.func private @serial()

// CHECK-LABEL: func.func @rnnc_main
// CHECK:       call @rnnc_open_team
// CHECK:       omp.parallel
// CHECK:       call @rnnc_join_team
// CHECK:       call @system
// CHECK:       call @rnnc_barrier
// CHECK:       arith.cmpi eq
// CHECK-NEXT:  scf.if
// CHECK-NEXT:  call @serial
// CHECK:       call @rnnc_barrier
// CHECK:       %[[GOES_ON:.*]] = func.call @rnnc_goes_on
// CHECK-NEXT:  scf.if %[[GOES_ON]]
// CHECK-NEXT:  call @system
// CHECK:       call @rnnc_leave_team
// CHECK:       call @rnnc_close_team
// CHECK-NOT:   omp.parallel
func.func @rnnc_main(%context: !llvm.ptr, %zero: i64, %one: i64, %wanted: i64) {
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  call @serial() : () -> ()
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  return
}

// -----

func.func private @system(i64, i64, i64)
func.func private @decide() -> i1

// The first thread decides, and all take the branch.
// CHECK-LABEL: func.func @rnnc_main
// CHECK:       %[[SLOT:.*]] = memref.alloca() : memref<i1>
// CHECK:       omp.parallel
// CHECK:       %[[DECIDED:.*]] = func.call @decide
// CHECK-NEXT:  memref.store %[[DECIDED]], %[[SLOT]]
// CHECK:       call @rnnc_barrier
// CHECK:       %[[TAKEN:.*]] = memref.load %[[SLOT]]
// CHECK-NEXT:  scf.if %[[TAKEN]]
// CHECK:       call @system
func.func @rnnc_main(%context: !llvm.ptr, %zero: i64, %one: i64, %wanted: i64) {
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  %taken = call @decide() : () -> i1
  scf.if %taken {
    func.call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  }
  return
}

// -----

func.func private @copy(i64, i64, i64)

// No barrier parts two ops that are both too small to share.
// CHECK-LABEL: func.func @rnnc_main
// CHECK:       omp.parallel
// CHECK:       call @copy
// CHECK:       %[[MOST:.*]] = arith.maxsi
// CHECK:       %[[SHARED:.*]] = arith.cmpi sgt, %[[MOST]]
// CHECK-NEXT:  scf.if %[[SHARED]]
// CHECK-NEXT:  call @rnnc_barrier
// CHECK:       call @copy
func.func @rnnc_main(%context: !llvm.ptr, %zero: i64, %one: i64, %first: i64, %second: i64) {
  call @copy(%zero, %one, %first) {rnn.parallel, rnn.waitless} : (i64, i64, i64) -> ()
  call @copy(%zero, %one, %second) {rnn.parallel, rnn.waitless} : (i64, i64, i64) -> ()
  return
}

// -----

func.func private @system(i64, i64, i64)
func.func private @buffer() -> memref<4xf32>

func.func @rnnc_main(%context: !llvm.ptr, %zero: i64, %one: i64, %wanted: i64) {
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  // expected-error @+1 {{cannot give this between two parallel systems}}
  %buffer = call @buffer() : () -> memref<4xf32>
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  return
}
