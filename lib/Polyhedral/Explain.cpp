#include "rnnc/Polyhedral/Explain.h"

#include "Choice.h"
#include "Picture.h"
#include "Replay.h"
#include "SizedSystems.h"
#include "rnnc/Support/Units.h"

#include <set>

using namespace mlir;
using namespace rnnc;
using namespace rnnc::polyhedral;

namespace {
class Explainer {
public:
  Explainer(const target::Description &cpu, const SchedulePassOptions &options)
      : options(options), model(cpu, options), out(text) {}
  void add(const Problem &problem, Sizes sizes);
  Explanation finish();

private:
  double secondsOf(const Problem &problem, const Strategy &strategy,
                   Sizes sizes) const {
    return model.seconds(simulate(problem, strategy, model, sizes).cycles);
  }
  void describeSlices(const Problem &problem);
  void describeRivals(const Problem &problem, const Choice &choice,
                      Sizes sizes);
  Timeline describeChosen(const Problem &problem, Sizes sizes);
  Timeline describeWritten(const Tiling &tiling, Sizes sizes);
  void draw(const Problem &problem, StringRef kind, const Order &order,
            ArrayRef<BusySpan> spans);

  SchedulePassOptions options;
  CostModel model;
  std::string text;
  llvm::raw_string_ostream out;
  Picture picture;
  /// In seconds, over all systems so far.
  double chosen = 0, sequential = 0, layerByLayer = 0;
};
} // namespace

static std::string describeAxis(const AxisSlices &slices) {
  if (slices.period == AxisSlices::unlimited)
    return "each independent";
  if (slices.period > 1)
    return llvm::formatv("independent modulo {0}", slices.period);
  return "connected";
}

void Explainer::describeSlices(const Problem &problem) {
  out << "slices\n";
  for (const Component &component : findSlices(problem)) {
    auto nameOf = [&](unsigned group) {
      return problem.statements[problem.groups[group].members.back()].name;
    };
    out << "  " << nameOf(component.groups.front());
    if (component.groups.size() > 1)
      out << " to " << nameOf(component.groups.back());
    out << llvm::formatv(
        ": steps {0}; rows {1}; channels {2}\n", describeAxis(component.steps),
        describeAxis(component.rows), describeAxis(component.channels));
  }
}

void Explainer::describeRivals(const Problem &problem, const Choice &choice,
                               Sizes sizes) {
  llvm::MapVector<StringRef, double> best;
  for (const Strategy &strategy : choice.candidates()) {
    double seconds = secondsOf(problem, strategy, sizes);
    double &known = best.try_emplace(strategy.kind, seconds).first->second;
    known = std::min(known, seconds);
  }
  out << "  why: ";
  if (!choice.exploits())
    out << options.kind << " finds nothing to exploit here\n";
  else if (options.kind != "auto")
    out << "it was asked for\n";
  else
    out << llvm::formatv(
        "of {0} candidates, it does best at sizes near these\n",
        choice.candidates().size());
  for (auto [kind, seconds] : best)
    out << llvm::formatv("  best {0,-14} {1}\n", kind.str() + ":",
                         describeTime(seconds));
}

void Explainer::draw(const Problem &problem, StringRef kind, const Order &order,
                     ArrayRef<BusySpan> spans) {
  std::map<unsigned, size_t> layers;
  for (const Slot &slot : order.slots) {
    if (layers.try_emplace(slot.layer, picture.layers.size()).second)
      picture.layers.push_back(
          problem.statements[problem.groups[slot.layer].members.back()].name);
  }
  for (const BusySpan &span : spans)
    picture.bars.push_back({span.worker, chosen + model.seconds(span.begin),
                            chosen + model.seconds(span.end),
                            layers[order.slots[span.group].layer],
                            problem.groups[span.group].isRecurrent()});
  if (!StringRef(picture.title).contains(kind))
    picture.title += (picture.title.empty() ? "" : ", ") + kind.str();
}

Timeline Explainer::describeChosen(const Problem &problem, Sizes sizes) {
  Choice choice(problem, model.cpu, options);
  const Strategy &strategy = choice.chosenFor(sizes);
  out << llvm::formatv(
      "schedule: {0} on {1} of {2} threads; {3}; chunks of {4} steps\n",
      strategy.kind, strategy.workers, options.threads, strategy.summary,
      strategy.order.chunk);
  describeRivals(problem, choice, sizes);
  std::vector<BusySpan> spans;
  Timeline timeline = simulate(problem, strategy, model, sizes, &spans);
  draw(problem, strategy.kind, strategy.order, spans);
  return timeline;
}

Timeline Explainer::describeWritten(const Tiling &tiling, Sizes sizes) {
  sched::ScheduleOp schedule = tiling.schedule;
  std::vector<BusySpan> spans;
  Timeline timeline = replay(tiling, model, sizes, options.threads, spans);
  std::set<int64_t> busy;
  for (const BusySpan &span : spans)
    busy.insert(span.worker);
  out << llvm::formatv("schedule: {0} on {1} of {2} threads\n"
                       "  why: it is written in the file\n",
                       schedule.getKind(), busy.size(), options.threads);
  for (auto tile : schedule.getOps<sched::TileOp>())
    out << llvm::formatv(
        "  {0}: tiles of {1:$[x]} steps; time {2}; worker {3}\n",
        tile.getStatement(),
        llvm::make_range(tile.getSteps().begin(), tile.getSteps().end()),
        tile.getTime(), tile.getWorker());
  // The order only tells the picture which groups make a layer.
  draw(tiling.problem, schedule.getKind(), orderByPhase(tiling.problem, 1),
       spans);
  return timeline;
}

void Explainer::add(const Problem &problem, Sizes sizes) {
  out << llvm::formatv("system {0}: {1} statements, T = {2}, N = {3}\n",
                       sched::PlanOp(problem.plan).getName(),
                       problem.statements.size(), sizes.steps, sizes.rows);
  out << "dependences\n";
  for (const Flow &flow : problem.flows)
    out << "  " << problem.describe(flow) << "\n";
  describeSlices(problem);

  sched::ScheduleOp written = scheduleFor(problem, sizes, options.threads);
  Timeline timeline = written ? describeWritten(Tiling(problem, written), sizes)
                              : describeChosen(problem, sizes);
  out << llvm::formatv("critical path: {0} of {1}\n\n",
                       describeTime(model.seconds(timeline.criticalPath)),
                       describeTime(model.seconds(timeline.cycles)));

  chosen += model.seconds(timeline.cycles);
  Choice alone(problem, model.cpu,
               {"sequential", 1, options.chunk, options.macsPerCycle,
                options.weightBytes});
  sequential += secondsOf(problem, alone.chosenFor(sizes), sizes);
  layerByLayer +=
      secondsOf(problem,
                Proposer(problem, model.cpu, options.threads, options.chunk)
                    .layerByLayer(),
                sizes);
}

Explanation Explainer::finish() {
  if (chosen == 0) {
    out << "the model has no recurrence or product to schedule\n";
    return {text, picture.toSvg()};
  }
  out << llvm::formatv(
      "predicted speed-up: {0:f2}x over one thread, {1:f2}x over layer by "
      "layer with each step split in {2} (simulated)\n",
      sequential / chosen, layerByLayer / chosen, options.threads);
  picture.title += llvm::formatv(": {0}, {1:f2}× as fast as one thread",
                                 describeTime(chosen), sequential / chosen);
  return {text, picture.toSvg()};
}

FailureOr<Explanation> rnnc::explain(ModuleOp module,
                                     const SchedulePassOptions &options,
                                     ArrayRef<int64_t> sizes) {
  const auto *cpu = target::Description::find(options.cpu, module.getLoc());
  if (!cpu)
    return failure();
  Explainer explainer(*cpu, options);
  if (failed(forEachSystemAt(
          module, sizes, [&](const Problem &problem, Sizes own) {
            constexpr int64_t most = 100'000;
            for (int64_t size : {own.steps, own.minorSteps, own.rows})
              if (size < 1 || size > most)
                refuse("the simulator takes 1 to {0} steps and rows, not {1}",
                       most, size);
            explainer.add(problem, own);
          })))
    return failure();
  return explainer.finish();
}
