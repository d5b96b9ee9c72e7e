#include "Stages.h"
#include "Integers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::language;

SmallVector<Value> Model::extentsOf(const Stage &stage) const {
  SmallVector<Value> extents;
  for (StringRef size : stage.sizes)
    extents.push_back(arguments.at(size));
  extents.push_back(arguments.at("N"));
  return extents;
}

namespace {
class StageBuilder : Reader {
public:
  StageBuilder(Model &model, const Stage &stage)
      : model(model), network(model.network), evaluator(model.evaluator),
        stage(stage), builder(model.builder) {
    builder.setInsertionPointToEnd(body.get());
  }
  void build();

private:
  Term read(const std::string &name, ArrayRef<int64_t> offsets) override;
  Term readEnd(const Result &result) override;
  Term attend(const Term &query, const std::string &keys,
              const std::string &values) override;
  Term hasStarted() override;

  Value readTensor(Value tensor);
  Value uniform(int64_t width, double number);
  Term pass(Value sequence);
  void addSequences();
  void addInit(const std::string &name, const Bound &bound);
  void addEquation(const Equation &equation);
  Value store(Result::Kind kind, Value sequence, Value init);
  Value addStop();

  Model &model;
  const Network &network;
  Evaluator &evaluator;
  const Stage &stage;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  rnnc::Builder builder;
  /// By the name of a variable or a per-row input.
  std::map<std::string, Value> sequences, inits;
  std::map<Result, Value> ends;
  /// Of the cell being built.
  SmallVector<Value> reads;
};
} // namespace

Value StageBuilder::readTensor(Value tensor) {
  ArrayRef<int64_t> shape = rnn::shapeOf(tensor);
  return rnn::InputOp::create(
      builder, builder.getType<rnn::SequenceType>(shape.back()), tensor,
      ValueRange(),
      AffineMap::getMinorIdentityMap(stage.axes.size() + 2, shape.size(),
                                     builder.getContext()));
}

Value StageBuilder::uniform(int64_t width, double number) {
  auto outside = OpBuilder::atBlockBegin(model.builder.getBlock());
  return readTensor(
      buildVector(outside, width, [&](int64_t) { return number; }));
}

/// Makes `sequence` an argument of the cell being built, if there is one.
Term StageBuilder::pass(Value sequence) {
  Term term{rnn::widthOf(sequence)};
  if (rnnc::Builder *cell = evaluator.algebra.builder) {
    reads.push_back(sequence);
    term.value = cell->getBlock()->addArgument(
        rnn::vectorType(builder.getContext(), term.width), builder.getLoc());
  }
  return term;
}

Term StageBuilder::read(const std::string &name, ArrayRef<int64_t> offsets) {
  Value &known = sequences[name];
  if (!known)
    known = readTensor(model.results.at({Result::EachStep, name}));
  Value sequence = known;
  if (llvm::any_of(offsets, [](int64_t offset) { return offset != 0; }))
    sequence = rnn::ShiftOp::create(builder, sequence, offsets, inits[name]);
  Term term = pass(sequence);
  term.perRow = offsets.empty() ? sequence : nullptr;
  return term;
}

Term StageBuilder::readEnd(const Result &result) {
  Value &sequence = ends[result];
  if (!sequence)
    sequence = readTensor(model.results.at(result));
  Term term = pass(sequence);
  term.perRow = sequence;
  return term;
}

Term StageBuilder::attend(const Term &query, const std::string &keys,
                          const std::string &values) {
  Algebra &algebra = evaluator.algebra;
  int64_t width = network.widthOf(values, &stage);
  if (!algebra.builder)
    return {width};
  ArrayRef<Value> lengths = model.lengths[network.variables.at(keys).stage];
  return {width,
          rnn::AttendOp::create(*algebra.builder,
                                rnn::vectorType(builder.getContext(), width),
                                algebra.materialize(query, query.width),
                                model.results.at({Result::EachStep, keys}),
                                model.results.at({Result::EachStep, values}),
                                lengths.empty() ? nullptr : lengths[0])};
}

Term StageBuilder::hasStarted() {
  return pass(rnn::ShiftOp::create(builder, uniform(1, 1),
                                   ArrayRef<int64_t>{-1}, nullptr));
}

void StageBuilder::addSequences() {
  for (const Input &input : network.inputs)
    if (input.kind == Input::PerRow ||
        (input.kind == Input::Sequence && input.stage == &stage))
      for (const std::string &name :
           {input.name.str(), restOf(input.name.str())})
        if (model.arguments.contains(name) &&
            (input.kind == Input::PerRow || network.variables.contains(name)))
          sequences[name] = readTensor(model.arguments.at(name));
  for (const auto &[name, variable] : network.variables)
    if (variable.stage == &stage && !sequences.contains(name))
      sequences[name] = buildPlaceholder(builder, variable.width);
}

void StageBuilder::addInit(const std::string &name, const Bound &bound) {
  StringRef place = bound.expression->text;
  Variable variable = network.describe(name, &stage);
  Term term = evaluator.evaluate(bound),
       wanted = {.width = variable.width, .axes = variable.axes};
  if (term.number) {
    inits[name] = uniform(variable.width, *term.number);
    if (double rest = *term.number - static_cast<float>(*term.number);
        rest != 0 && variable.numbers == Numbers::Exact)
      inits[restOf(name)] = uniform(variable.width, rest);
    return;
  }
  if (!term.value && !term.perRow)
    refuseAt(place, "an init is a per-row input, a parameter, a number, "
                    "a 'range', or an earlier stage's 'first' or 'last'");
  if (term.shape() != wanted.shape())
    refuseAt(place, "'{0}' has {1}, but its init has {2}", name,
             wanted.describeSize(), term.describeSize());
  inits[name] = term.perRow ? term.perRow : readTensor(term.value);
  inits[restOf(name)] = term.perRowRest;
}

void StageBuilder::addEquation(const Equation &equation) {
  builder.setLoc(model.locate(equation.place));
  auto block = std::make_unique<Block>();
  rnnc::Builder inside = builder;
  inside.setInsertionPointToEnd(block.get());
  llvm::SaveAndRestore building(evaluator.algebra.builder, &inside);
  reads.clear();
  SmallVector<Value> yielded;
  SmallVector<std::string> targets;
  for (auto [target, term] :
       llvm::zip(equation.targets, evaluator.evaluate(equation))) {
    Variable variable = network.describe(target, &stage);
    Term wanted = target == stage.stop
                      ? Term{1}
                      : Term{.width = variable.width, .axes = variable.axes};
    if (term.shape() != wanted.shape())
      refuseAt(equation.place, "'{0}' cannot have both {1} and {2}", target,
               wanted.describeSize(), term.describeSize());
    yielded.push_back(evaluator.algebra.materialize(term, term.width));
    targets.push_back(target);
    if (variable.numbers == Numbers::Exact) {
      yielded.push_back(buildRest(evaluator.algebra, term));
      targets.push_back(restOf(target));
    }
  }
  rnn::CellOp cell = buildCell(builder, llvm::join(equation.targets, ", "),
                               reads, std::move(block), yielded);
  for (auto [target, result] : llvm::zip(targets, cell.getResults()))
    resolvePlaceholder(std::exchange(sequences[target], result), result);
}

Value StageBuilder::store(Result::Kind kind, Value sequence, Value init) {
  SmallVector<int64_t> shape(kind == Result::EachStep ? stage.axes.size() + 1
                                                      : 1,
                             ShapedType::kDynamic);
  shape.push_back(rnn::widthOf(sequence) * stage.beams);
  auto type = RankedTensorType::get(shape, builder.getF32Type());
  if (kind == Result::EachStep)
    return rnn::CollectOp::create(builder, type, sequence);
  return rnn::FinalOp::create(
      builder, type, kind == Result::Last ? rnn::End::Last : rnn::End::First,
      sequence, init, nullptr);
}

/// Returns the store that counts each row's steps.
Value StageBuilder::addStop() {
  rnn::StopOp::create(builder, sequences.at(stage.stop));
  Value count = buildPlaceholder(builder, 1);
  Value before =
      rnn::ShiftOp::create(builder, count, ArrayRef<int64_t>{-1}, nullptr);
  Value next =
      buildCell(builder, "count", before, [&](ValueRange known) {
        return SmallVector<Value>{arith::AddFOp::create(
            builder, known[0], buildNumber(builder, known[0].getType(), 1))};
      }).getResult(0);
  resolvePlaceholder(count, next);
  return store(Result::Last, next, nullptr);
}

void StageBuilder::build() {
  llvm::SaveAndRestore<Reader *> reading(evaluator.reader, this);
  evaluator.stage = &stage;
  Location declaration = model.locate(stage.axes[0]);
  builder.setLoc(declaration);
  addSequences();
  for (const auto &[name, bound] : stage.inits)
    addInit(name, bound);
  for (const Equation &equation : network.equations)
    if (equation.stage == &stage)
      addEquation(equation);
  for (const auto &[name, bound] : stage.inits)
    if (network.variables.at(name).stage != &stage && !sequences.contains(name))
      refuseAt(
          bound.expression->text,
          "this stage does not read '{0}'; its init belongs in one that does",
          name);

  builder.setLoc(declaration);
  SmallVector<Value> yielded;
  SmallVector<Value *> tensors;
  for (auto &[result, tensor] : model.results) {
    if (network.variables.at(result.variable).stage != &stage)
      continue;
    yielded.push_back(store(result.kind, sequences.at(result.variable),
                            inits[result.variable]));
    tensors.push_back(&tensor);
  }
  if (!stage.stop.empty())
    yielded.push_back(addStop());

  SmallVector<Value> extents = model.extentsOf(stage),
                     &lengths = model.lengths[&stage];
  if (stage.predecessor)
    lengths = model.lengths[stage.predecessor];
  for (StringRef name : stage.lengths)
    lengths.push_back(model.arguments.at(name));
  rnn::SystemOp system =
      buildSystem(model.builder, ArrayRef(extents).drop_back(), extents.back(),
                  lengths, std::move(body), yielded);
  system->setLoc(declaration);
  system.setBeams(stage.beams);
  for (auto [tensor, result] : llvm::zip(tensors, system.getResults()))
    *tensor = result;
  if (!stage.stop.empty())
    lengths = {buildConversion(
        model.builder, system.getResults().back(),
        RankedTensorType::get(ShapedType::kDynamic, builder.getI32Type()),
        extents.back())};
}

void language::buildStage(Model &model, const Stage &stage) {
  StageBuilder(model, stage).build();
}
