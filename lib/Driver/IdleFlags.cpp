#include "IdleFlags.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::driver;

namespace {
class Warnings {
public:
  explicit Warnings(const Request &request) : request(request) {}
  /// Each flag gets the first cause that holds.
  void add(bool holds, ArrayRef<StringRef> flags, const Twine &cause) {
    for (StringRef flag : flags)
      if (holds && request.changedFlags.contains(flag) &&
          named.insert(flag).second)
        llvm::errs() << "rnnc: warning: --" << flag
                     << " has no effect: " << cause << "\n";
  }

private:
  const Request &request;
  llvm::StringSet<> named;
};

/// What the flags could act on.
struct Contents {
  explicit Contents(ModuleOp module);

  bool hasSystems = false, hasProducts = false, hasConstantMatrices = false;
  bool hasUnscheduledSystems = false, hasLoopNests = false;
  int64_t mostWorkers = 1;
};
} // namespace

Contents::Contents(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (auto product = dyn_cast<rnn::MatvecOp>(op)) {
      hasProducts = true;
      hasConstantMatrices |= matchPattern(product.getMatrix(), m_Constant());
    } else if (auto system = dyn_cast<rnn::SystemOp>(op)) {
      auto plan =
          module.lookupSymbol<sched::PlanOp>(system.getPlan().value_or(""));
      hasSystems = true;
      hasUnscheduledSystems |=
          !plan || plan.getOps<sched::ScheduleOp>().empty();
    } else if (auto pack = dyn_cast<kern::PackOp>(op)) {
      hasProducts = true;
      hasConstantMatrices |= pack.isConstant();
    } else if (isa<kern::SystemOp>(op)) {
      hasSystems = true;
    } else if (isa<linalg::LinalgOp, tensor::InsertSliceOp, rnn::DecodeOp>(
                   op)) {
      hasLoopNests = true;
    } else if (auto schedule = dyn_cast<sched::ScheduleOp>(op)) {
      mostWorkers = std::max<int64_t>(mostWorkers, schedule.getWorkers());
    }
  });
}

static void warnOfForm(Warnings &warnings, const Request &request) {
  Form form = request.form;
  StringRef cause = "what --emit writes does not depend on it";
  warnings.add(form == Form::Rnn || form == Form::Weights,
               {"threads", "schedule", "precision", "target", "cpu", "tune"},
               cause);
  warnings.add(form <= Form::Sched || form == Form::Weights, {"gemm"}, cause);
  warnings.add(form <= Form::Loops || form == Form::Weights, {"openmp"}, cause);
  warnings.add(form == Form::Weights, {"stream"}, cause);
}

static void warnOfInputs(Warnings &warnings, const Request &request,
                         const Session &session) {
  const CompileOptions &options = request.compile;
  warnings.add(!session.hasParameters(), {"seed", "weights"},
               "the model has no parameters");
  warnings.add(options.weights.comeAtRunTime, {"seed", "weights"},
               "with --runtime-weights, the library holds none");
  for (const auto &[name, shape] : options.inputs.shapes)
    warnings.add(!shape.empty() &&
                     llvm::count(shape, AxisSize(asDeclared.str())) ==
                         std::ssize(shape),
                 {"shape"}, "each ? leaves an axis of '" + name + "' as it is");
  for (const Signature::Tensor &input : session.signature().inputs)
    warnings.add(input.type->kind != ElementType::Float &&
                     llvm::is_contained(options.pipeline.frozen, input.name),
                 {"freeze"},
                 "'" + input.name + "' holds integers, which have no gradient");
}

void driver::warnOfIdleFlags(const Request &request, const Session &session) {
  Warnings warnings(request);
  warnOfForm(warnings, request);
  warnOfInputs(warnings, request, session);
  const PipelineOptions &options = session.pipelineOptions();
  Contents contents(session.module());
  warnings.add(request.isExplaining, {"gemm"},
               "the simulator knows only the native products");
  warnings.add(!contents.hasProducts, {"gemm", "precision"},
               "the model has no matrix products");
  warnings.add(!contents.hasConstantMatrices, {"precision"},
               "no product has a constant matrix");
  warnings.add(!contents.hasSystems, {"schedule"},
               "the model has no recurrence or product to schedule");
  warnings.add(!contents.hasUnscheduledSystems, {"schedule"},
               "the file has its schedules already");
  warnings.add(options.threads == 1 || options.schedule == "sequential",
               {"openmp"}, "the library runs on one thread");
  if (options.threads == 1)
    return;
  warnings.add(!contents.hasSystems && !contents.hasLoopNests,
               {"threads", "openmp"}, "the model has no work to share");
  warnings.add(contents.hasSystems && !contents.hasLoopNests &&
                   !contents.hasUnscheduledSystems &&
                   options.threads > contents.mostWorkers,
               {"threads"},
               "the file's schedules use at most " +
                   Twine(contents.mostWorkers));
}

void driver::warnOfIdleFlags(const Request &request, const Library &library) {
  int most = library.descriptor().max_threads;
  Warnings warnings(request);
  warnings.add(library.weights().empty(), {"weights"},
               "the library has its own");
  warnings.add(request.threads > most, {"threads"},
               "the library was compiled for at most " + Twine(most));
}
