// RUN: rnnc-opt %s --cpu-bind-openmp | FileCheck %s --check-prefix=LLVM --implicit-check-not=GOMP
// RUN: rnnc-opt %s --cpu-bind-openmp=gnu \
// RUN:   | FileCheck %s --check-prefix=GNU --implicit-check-not=__kmpc --implicit-check-not=omp.

// Only libomp runs tasks.
// RUN: sed 's|// TASK||' %s | rnnc-opt --cpu-bind-openmp | FileCheck %s --check-prefix=LLVM
// RUN: sed 's|// TASK||' %s | not rnnc-opt --cpu-bind-openmp=gnu 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: error: the tasks schedule needs --openmp llvm

// LLVM: llvm.func @rnnc_thread_number
// LLVM: llvm.call @__kmpc_bound_thread_num(
// LLVM: llvm.func @rnnc_team_size
// LLVM: llvm.call @__kmpc_bound_num_threads(
// LLVM: omp.parallel num_threads(%arg1 : i32)

// GNU: llvm.func @rnnc_thread_number
// GNU: llvm.call @omp_get_thread_num()
// GNU: llvm.func @rnnc_team_size
// GNU: llvm.call @omp_get_num_threads()
llvm.func @rnnc_thread_number() -> i32
llvm.func @rnnc_team_size() -> i32
llvm.func @work(i64)

// For libgomp the region becomes a function, and its values travel in a record.
// GNU: llvm.func @run
// GNU: %[[RECORD:.*]] = llvm.alloca {{.*}} !llvm.struct<(i64)>
// GNU: llvm.store %arg0
// GNU: %[[TEAM:.*]] = llvm.mlir.addressof @team
// GNU: llvm.call @GOMP_parallel(%[[TEAM]], %[[RECORD]], %arg1,
// GNU: llvm.func @team(%arg0: !llvm.ptr)
// GNU: llvm.load {{.*}} -> i64
// GNU: llvm.call @work
llvm.func @run(%size: i64, %threads: i32) {
  omp.parallel num_threads(%threads : i32) {
    llvm.call @work(%size) : (i64) -> ()
    // TASK omp.task { omp.terminator }
    omp.terminator
  }
  llvm.return
}
