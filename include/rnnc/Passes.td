#ifndef RNNC_PASSES_TD
#define RNNC_PASSES_TD

include "mlir/Pass/PassBase.td"

class Rnnc_Pass<string name> : Pass<name, "::mlir::ModuleOp">;

def Rnnc_CpuOption : Option<"cpu", "cpu", "std::string", [{"x86-64-v3"}],
                            "A CPU of lib/Target/Description.cpp">;

def InterpretPass : Rnnc_Pass<"rnn-interpret"> {
  let summary = "Show the float64 interpreter's outputs, as remarks";
  let options = [ListOption<"sizes", "sizes", "int64_t",
                            "The open sizes of a model without inputs">];
}

def StreamPass : Rnnc_Pass<"rnn-stream"> {
  let summary = "Carry a causal model's history from one call to the next";
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def HoistWeightsPass : Rnnc_Pass<"rnn-hoist-weights"> {
  let summary = "Move the work on run-time weights into a module @weights";
}

def DifferentiatePass : Rnnc_Pass<"rnn-differentiate"> {
  let summary = "Add a module @backward with the model's gradients";
  let options = [ListOption<"frozen", "freeze", "std::string",
                            "The inputs that need no gradient">];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

def DropGradientsPass : Rnnc_Pass<"rnn-drop-gradients"> {
  let summary = "Drop what only differentiation needs";
}

def RaiseLayersPass : Rnnc_Pass<"rnn-raise-layers"> {
  let summary = "Put the work around a shaped recurrence on its steps and rows";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def AbsorbEpiloguesPass : Rnnc_Pass<"rnn-absorb-epilogues"> {
  let summary = "Put the work on a system's results on its steps and rows";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def JoinEpiloguesPass : Rnnc_Pass<"rnn-join-epilogues"> {
  let summary = "Make an epilogue the end of the cell that it follows up";
}

def FuseSystemsPass : Rnnc_Pass<"rnn-fuse-systems"> {
  let summary = "Find the layer stack: merge systems that feed one another";
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def SimplifyCellsPass : Rnnc_Pass<"rnn-simplify-cells"> {
  let summary = "Take gates and concatenations apart, and drop what is unused";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ScanPass : Rnnc_Pass<"rnn-scan"> {
  let summary = "Cut linear recurrences into blocks that run side by side";
  let options = [
    Option<"everywhere", "everywhere", "bool", "true",
           "Scan wherever it can, and not only where that is faster">,
    Option<"threads", "threads", "int", "2", "The most threads to use">,
    Option<"period", "period", "int", "128", "The steps of a block">];
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def HoistInvariantsPass : Rnnc_Pass<"rnn-hoist-invariants"> {
  let summary = "Compute once what a shaped cell derives from parameters alone";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def FormSweepsPass : Rnnc_Pass<"rnn-form-sweeps"> {
  let summary = "Gather each shaped recurrence, and all that reads its state, "
                "in one cell";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def SliceNestsPass : Rnnc_Pass<"rnn-slice-nests"> {
  let summary = "Cut each nest into slices that fit the first-level cache";
  let options = [Rnnc_CpuOption];
}

def SplitCellsPass : Rnnc_Pass<"rnn-split-cells"> {
  let summary = "Split cells into kernels, lifting input products out of "
                "recurrences";
}

def FuseOpsPass : Rnnc_Pass<"rnn-fuse-ops"> {
  let summary = "Fuse the elementwise ops around the systems";
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ReadUnpaddedPass : Rnnc_Pass<"rnn-read-unpadded"> {
  let summary = "Let sums over windows read a tensor in place of its padded copy";
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ExtractPlanPass : Rnnc_Pass<"rnn-extract-plan"> {
  let summary = "State each system's scheduling problem, or check the one it has";
  let options = [Rnnc_CpuOption];
  let dependentDialects = ["::rnnc::sched::SchedDialect"];
}

def DependencesPass : Rnnc_Pass<"sched-dependences"> {
  let summary = "Show the flow dependences";
}

def SlicesPass : Rnnc_Pass<"sched-slices"> {
  let summary = "Show the synchronisation-free slices";
}

def SchedulePass : Rnnc_Pass<"sched-schedule"> {
  let summary = "Give schedules to the plans that have none";
  let options = [
    Option<"kind", "kind", "std::string", [{"auto"}],
           "auto, sequential, hidden, slices, wavefront, bidirectional, "
           "tasks or scan">,
    Option<"threads", "threads", "int", "2", "The most threads to use">,
    Option<"chunk", "chunk", "int", "0",
           "Steps in a time chunk; by default the cost model chooses">,
    Option<"macsPerCycle", "macs-per-cycle", "int", "0",
           "The multiply-adds that a core starts in a cycle, if not the CPU's">,
    Option<"weightBytes", "weight-bytes", "int", "4", "The size of a weight">,
    Rnnc_CpuOption];
}

def StoragePass : Rnnc_Pass<"sched-storage"> {
  let summary = "Give ring buffers to the variables that are not needed whole";
}

def VerifySchedulePass : Rnnc_Pass<"sched-verify"> {
  let summary = "Check that every schedule respects every dependence";
}

def GenerateLoopsPass : Rnnc_Pass<"sched-generate-loops"> {
  let summary = "Generate loops, waits and posts with isl";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

class Rnnc_KernelPass<string name> : Rnnc_Pass<name> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::tensor::TensorDialect",
                           "::rnnc::kern::KernDialect"];
}

def FormKernelsPass : Rnnc_KernelPass<"kern-form-kernels"> {
  let summary = "Turn planned systems into buffers, statements and kernels";
}

def MergeGatesPass : Rnnc_KernelPass<"kern-merge-gates"> {
  let summary = "Merge the products on the same operands into one contraction";
}

def ChooseProvidersPass : Rnnc_KernelPass<"kern-choose-providers"> {
  let summary = "Say whose code runs each product";
  let options = [
    Option<"oneDnn", "onednn", "bool", "false", "Run products through oneDNN">,
    Rnnc_CpuOption];
}

def EncodeWeightsPass : Rnnc_KernelPass<"kern-encode-weights"> {
  let summary = "Choose the type in which constant matrices are stored";
  let options = [
    Option<"weightBytes", "weight-bytes", "int", "4",
           "4 for f32, 2 for f16, 1 for int8">,
    Option<"isBfloat", "bf16", "bool", "false", "Two bytes are bf16, not f16">,
    Option<"hasBfloatDot", "bfdot", "bool", "false",
           "The CPU has a dot product of bf16 pairs">];
}

def FuseMapsPass : Rnnc_KernelPass<"kern-fuse-maps"> {
  let summary = "Gather each kernel's elementwise ops in one map";
}

def ShareKernelsPass : Rnnc_KernelPass<"kern-share-kernels"> {
  let summary = "Keep one of each set of equal kernels";
}

def BlockPass : Rnnc_KernelPass<"kern-block"> {
  let summary = "Size the kernels' calls for the caches, and their tiles for "
                "the registers";
  let options = [
    Rnnc_CpuOption,
    Option<"rows", "rows", "int", "0",
           "The most rows in a call, if not as many as suit the cache">,
    Option<"tileRows", "tile-rows", "int", "0",
           "The most rows in a register tile, if not the CPU's">,
    Option<"prefetches", "prefetch", "bool", "true",
           "Prefetch weights that the first cache cannot keep">];
}

def AssignStoragePass : Rnnc_KernelPass<"kern-assign-storage"> {
  let summary = "Pad each buffer, and find the result in which it can live";
  let options = [Rnnc_CpuOption];
}

def PlanPrefetchesPass : Rnnc_KernelPass<"kern-plan-prefetches"> {
  let summary = "Find the buffers that come from another core's cache";
}

def StoreByTokenPass : Rnnc_KernelPass<"kern-store-by-token"> {
  let summary = "Store without padding what only gradients read of a ragged "
                "batch";
}

class Rnnc_CpuPass<string name> : Rnnc_Pass<name> {
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::omp::OpenMPDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def BuildEntryPass : Rnnc_CpuPass<"rnn-build-entry"> {
  let summary = "Turn @model into the functions that the runtime calls";
}

def LowerKernelsPass : Rnnc_CpuPass<"cpu-lower-kernels"> {
  let summary = "Lower the kernel level to loops, addresses and vectors";
  let options = [
    Rnnc_CpuOption,
    Option<"threads", "threads", "int", "2",
           "The most threads for the work around the systems">];
}

def ExpandIndicesPass : Rnnc_CpuPass<"rnn-expand-indices"> {
  let summary = "Turn the indices that are not affine into plain arithmetic";
}

def ExplicitLayoutsPass : Rnnc_CpuPass<"rnn-explicit-layouts"> {
  let summary = "Spell out each reshape's strides, and copy what must be dense";
}

def VerifyLayoutsPass : Rnnc_Pass<"rnn-verify-layouts"> {
  let summary = "Refuse the layouts that MLIR takes on trust";
}

def OutlineOpsPass : Rnnc_CpuPass<"rnn-outline-ops"> {
  let summary = "Give each bufferized linalg op a function of its own, of "
                "vector loops that the team shares";
  let options = [Rnnc_CpuOption,
                 Option<"threads", "threads", "int", "1", "The most threads">];
}

def PlanArenaPass : Rnnc_CpuPass<"rnn-plan-arena"> {
  let summary = "Place every buffer in one arena, reusing dead ones";
}

def StopEarlyPass : Rnnc_CpuPass<"cpu-stop-early"> {
  let summary = "Skip the rest of a call whose guess of a size was wrong";
}

def OpenTeamPass : Rnnc_CpuPass<"rnn-open-team"> {
  let summary = "Put one OpenMP region around the parallel systems";
}

def ApproximateMathPass : Rnnc_CpuPass<"rnn-approximate-math"> {
  let summary = "Replace activations by arithmetic that vectorises";
}

def BindOpenMpPass : Rnnc_CpuPass<"cpu-bind-openmp"> {
  let summary = "Take the team from one OpenMP runtime, in the LLVM dialect";
  let options = [Option<"isGnu", "gnu", "bool", "false",
                        "Use libgomp in place of libomp">];
}

#endif
