#ifndef RNNC_PASSES_TD
#define RNNC_PASSES_TD

include "mlir/Pass/PassBase.td"

class Rnnc_Pass<string name> : Pass<name, "::mlir::ModuleOp">;

def StreamPass : Rnnc_Pass<"rnn-stream"> {
  let summary = "Carry a causal model's history from one call to the next";
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def DifferentiatePass : Rnnc_Pass<"rnn-differentiate"> {
  let summary = "Add a module @backward with the model's gradients";
  let options = [ListOption<"frozen", "freeze", "std::string",
                            "The inputs that need no gradient">];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def DropGradientsPass : Rnnc_Pass<"rnn-drop-gradients"> {
  let summary = "Drop what only differentiation needs";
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

def SplitCellsPass : Rnnc_Pass<"rnn-split-cells"> {
  let summary = "Split cells into kernels, lifting input products out of "
                "recurrences";
}

def FuseOpsPass : Rnnc_Pass<"rnn-fuse-ops"> {
  let summary = "Fuse the elementwise ops around the systems";
  let dependentDialects = ["::mlir::affine::AffineDialect",
                           "::mlir::tensor::TensorDialect"];
}

def ExtractPlanPass : Rnnc_Pass<"rnn-extract-plan"> {
  let summary = "State each system's scheduling problem, or check the one it has";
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
           "auto, sequential, hidden, slices, wavefront, bidirectional or tasks">,
    Option<"threads", "threads", "int", "2", "The most threads to use">,
    Option<"chunk", "chunk", "int", "0",
           "Steps in a time chunk; by default the cost model chooses">,
    Option<"macsPerCycle", "macs-per-cycle", "int", "16",
           "The multiply-adds that a core can start in a cycle">,
    Option<"weightBytes", "weight-bytes", "int", "4", "The size of a weight">];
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

class Rnnc_CodegenPass<string name> : Rnnc_Pass<name> {
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::omp::OpenMPDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
}

def BuildEntryPass : Rnnc_CodegenPass<"rnn-build-entry"> {
  let summary = "Turn @model into the functions that the runtime calls";
}

def LowerSystemsPass : Rnnc_CodegenPass<"rnn-lower-systems"> {
  let summary = "Lower scheduled systems to loops and vector kernels";
  let options = [
    Option<"oneDnn", "onednn", "bool", "false", "Run products through oneDNN">,
    Option<"vectorLanes", "vector-lanes", "int", "8", "Floats in a register">,
    Option<"vectorRegisters", "vector-registers", "int", "16",
           "The number of vector registers">,
    Option<"threads", "threads", "int", "2",
           "The most threads for the work around the systems">,
    Option<"weightBytes", "weight-bytes", "int", "4",
           "Store constant matrices as f32 (4), f16 (2) or int8 (1)">,
    Option<"widenedLanes", "widened-lanes", "int", "8",
           "The f16 weights that are best widened at once">];
}

def ExpandIndicesPass : Rnnc_CodegenPass<"rnn-expand-indices"> {
  let summary = "Turn the indices that are not affine into plain arithmetic";
}

def ExplicitLayoutsPass : Rnnc_CodegenPass<"rnn-explicit-layouts"> {
  let summary = "Spell out each reshape's strides, and copy what must be dense";
}

def VerifyLayoutsPass : Rnnc_Pass<"rnn-verify-layouts"> {
  let summary = "Refuse the layouts that MLIR takes on trust";
}

def OutlineOpsPass : Rnnc_CodegenPass<"rnn-outline-ops"> {
  let summary = "Give each bufferized linalg op a function of its own";
}

def PlanArenaPass : Rnnc_CodegenPass<"rnn-plan-arena"> {
  let summary = "Place every buffer in one arena, reusing dead ones";
}

def OpenTeamPass : Rnnc_CodegenPass<"rnn-open-team"> {
  let summary = "Put one OpenMP region around the parallel systems";
}

def ApproximateMathPass : Rnnc_CodegenPass<"rnn-approximate-math"> {
  let summary = "Replace activations by arithmetic that vectorises";
}

#endif
