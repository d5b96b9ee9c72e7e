// RUN: rnnc-opt %s --rnn-open-team | FileCheck %s

func.func private @system(i64, i64, i64)
func.func private @serial()

// CHECK-LABEL: func.func @rnnc_main
// CHECK:       omp.parallel
// CHECK:       call @rnnc_flush_denormals
// CHECK:       call @system
// CHECK:       omp.barrier
// CHECK:       scf.if
// CHECK-NEXT:  call @serial
// CHECK:       omp.barrier
// CHECK-NEXT:  call @system
// CHECK:       call @rnnc_set_float_mode
// CHECK-NOT:   omp.parallel
func.func @rnnc_main(%zero: i64, %one: i64, %wanted: i64) {
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  call @serial() : () -> ()
  call @system(%zero, %one, %wanted) {rnn.parallel} : (i64, i64, i64) -> ()
  return
}
