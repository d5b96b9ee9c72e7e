#include "Machine.h"
#include "rnnc/Interpreter/Interpreter.h"
#include "rnnc/Support/Error.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::interpreter;

ExactTensor::ExactTensor(ArrayRef<int64_t> shape) : shape(shape) {
  std::optional<int64_t> count = countElements(shape);
  if (!count)
    refuse("a tensor of shape {0} is too large", describeShape(shape));
  elements.resize(*count);
}

ExactTensor::ExactTensor(const Array &array) : ExactTensor(array.shape) {
  unsigned bits = array.type == boolean ? 1 : 8 * array.type->bytes;
  for (auto [i, element] : llvm::enumerate(elements)) {
    if (array.type->kind == ElementType::Float)
      element.real = array.getFloat(i);
    else
      element.integer = llvm::SignExtend64(array.getInt(i), bits);
  }
}

Array ExactTensor::toArray(const ElementType *type) const {
  Array array(type, shape);
  for (auto [i, element] : llvm::enumerate(elements)) {
    if (type->kind == ElementType::Float)
      array.setFloat(i, element.real);
    else
      array.setInt(i, element.integer);
  }
  return array;
}

Scalar &ExactTensor::at(ArrayRef<int64_t> index) {
  int64_t offset = 0;
  for (auto [position, extent] : llvm::zip_equal(index, shape)) {
    if (position < 0 || position >= extent)
      refuse("index {0} is outside the shape {1}", describeShape(index),
             describeShape(shape));
    offset = offset * extent + position;
  }
  return elements[offset];
}

SmallVector<int64_t> Machine::integers(ValueRange scalars) {
  return llvm::map_to_vector(
      scalars, [&](Value value) { return (*this)[value].elements[0].integer; });
}

SmallVector<int64_t> Machine::integers(ArrayRef<OpFoldResult> mixed) {
  return llvm::map_to_vector(mixed, [&](OpFoldResult item) {
    auto value = dyn_cast<Value>(item);
    return value ? (*this)[value].elements[0].integer
                 : *getConstantIntValue(item);
  });
}

void Machine::setInteger(Value value, int64_t integer) {
  (*this)[value].elements.assign({{.integer = integer}});
}

void Machine::executeElementwise(Operation *op) {
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value value) { return &(*this)[value]; });
  ExactTensor &result = (*this)[op->getResult(0)] = *operands.back();
  SmallVector<Scalar> scalars(operands.size());
  for (auto [i, element] : llvm::enumerate(result.elements)) {
    for (auto [scalar, operand] : llvm::zip(scalars, operands))
      scalar = operand->elements[operand->shape.empty() ? 0 : i];
    element = applyScalar(op, scalars);
  }
}

void Machine::executeGeneric(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<ExactTensor *> operands;
  for (Value input : op.getInputs())
    operands.push_back(&(*this)[input]);
  for (auto [result, init] : llvm::zip(op.getResults(), op.getOutputs()))
    operands.push_back(&((*this)[result] = (*this)[init]));
  SmallVector<int64_t> extents(op.getNumLoops()), index(op.getNumLoops());
  for (auto [map, operand] : llvm::zip(maps, operands))
    for (auto [expr, extent] : llvm::zip(map.getResults(), operand->shape))
      if (auto dim = dyn_cast<AffineDimExpr>(expr))
        extents[dim.getPosition()] = extent;
  if (llvm::is_contained(extents, 0))
    return;

  Block &body = *op.getBody();
  auto element = [&](size_t operand) -> Scalar & {
    return operands[operand]->at(
        llvm::map_to_vector(maps[operand].getResults(), [&](AffineExpr expr) {
          return evaluate(expr, index, {});
        }));
  };
  loopIndices.push_back(&index);
  do {
    for (BlockArgument argument : body.getArguments())
      (*this)[argument].elements.assign({element(argument.getArgNumber())});
    execute(body);
    for (auto [i, yielded] : llvm::enumerate(body.back().getOperands()))
      element(op.getInputs().size() + i) = (*this)[yielded].elements[0];
  } while (advance(index, extents));
  loopIndices.pop_back();
}

ExactTensor Machine::take(Value value, Operation *user) {
  bool isLastUse = value.getParentBlock() == user->getBlock() &&
                   isa<scf::ForOp>(user->getParentOp()) &&
                   llvm::none_of(value.getUsers(), [&](Operation *other) {
                     return user->isBeforeInBlock(
                         user->getBlock()->findAncestorOpInBlock(*other));
                   });
  return isLastUse && !value.getDefiningOp<arith::ConstantOp>()
             ? std::move((*this)[value])
             : (*this)[value];
}

void Machine::executeLoop(scf::ForOp loop) {
  auto takeAll = [&](ValueRange values, Operation *user) {
    std::vector<ExactTensor> tensors;
    for (Value value : values)
      tensors.push_back(llvm::count(values, value) == 1 ? take(value, user)
                                                        : (*this)[value]);
    return tensors;
  };
  std::vector<ExactTensor> carried = takeAll(loop.getInitArgs(), loop);
  SmallVector<int64_t> bounds = integers(loop.getOperands().take_front(3));
  for (int64_t index = bounds[0]; index < bounds[1]; index += bounds[2]) {
    setInteger(loop.getInductionVar(), index);
    for (auto [argument, tensor] : llvm::zip(loop.getRegionIterArgs(), carried))
      (*this)[argument] = std::move(tensor);
    execute(*loop.getBody());
    carried = takeAll(loop.getYieldedValues(), loop.getBody()->getTerminator());
  }
  for (auto [result, tensor] : llvm::zip(loop.getResults(), carried))
    (*this)[result] = std::move(tensor);
}

/// Calls `visit(element of whole, element of part)` over a strided window.
template <typename Visit>
static void forWindow(ExactTensor &whole, ExactTensor &part,
                      ArrayRef<int64_t> offsets, ArrayRef<int64_t> sizes,
                      ArrayRef<int64_t> strides, Visit visit) {
  SmallVector<int64_t> index(sizes.size()), position(sizes.size());
  for (Scalar &element : part.elements) {
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      position[axis] = offsets[axis] + index[axis] * strides[axis];
    visit(whole.at(position), element);
    advance(index, sizes);
  }
}

bool Machine::executeTensorOp(Operation *op) {
  Machine &self = *this;
  auto store = [](Scalar &whole, Scalar &part) { whole = part; };
  if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    self[empty] = ExactTensor(integers(empty.getMixedSizes()));
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    setInteger(dim, self[dim.getSource()].shape[integers(dim.getIndex())[0]]);
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    self[extract].elements.assign(
        {self[extract.getTensor()].at(integers(extract.getIndices()))});
  } else if (auto put = dyn_cast<tensor::InsertOp>(op)) {
    ExactTensor &result = self[put] = take(put.getDest(), op);
    result.at(integers(put.getIndices())) = self[put.getScalar()].elements[0];
  } else if (auto fill = dyn_cast<linalg::FillOp>(op)) {
    ExactTensor &result = self[fill.getResult(0)] = self[fill.output()];
    llvm::fill(result.elements, self[fill.value()].elements[0]);
  } else if (isa<tensor::CastOp, tensor::CollapseShapeOp,
                 tensor::ExpandShapeOp>(op)) {
    ExactTensor &result = self[op->getResult(0)] = self[op->getOperand(0)];
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
      result.shape = integers(expand.getMixedOutputShape());
    else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
      result.shape = llvm::map_to_vector(
          collapse.getReassociationIndices(), [&](ArrayRef<int64_t> axes) {
            return *countElements(ArrayRef(self[collapse.getSrc()].shape)
                                      .slice(axes.front(), axes.size()));
          });
  } else if (auto fresh = dyn_cast<bufferization::AllocTensorOp>(op)) {
    self[fresh] = ExactTensor(
        integers(getMixedValues(fresh.getType().getShape(),
                                fresh.getDynamicSizes(), op->getContext())));
  } else if (isa<bufferization::MaterializeInDestinationOp>(op)) {
    self[op->getResult(0)] = self[op->getOperand(0)];
  } else if (auto list = dyn_cast<tensor::FromElementsOp>(op)) {
    ExactTensor &result = self[list] = ExactTensor(list.getType().getShape());
    for (auto [element, value] : llvm::zip(result.elements, list.getElements()))
      element = self[value].elements[0];
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    SmallVector<int64_t> sizes = integers(slice.getMixedSizes()), shape;
    for (auto [axis, size] : llvm::enumerate(sizes))
      if (!slice.getDroppedDims().test(axis))
        shape.push_back(size);
    forWindow(self[slice.getSource()], self[slice] = ExactTensor(shape),
              integers(slice.getMixedOffsets()), sizes,
              integers(slice.getMixedStrides()),
              [](Scalar &whole, Scalar &part) { part = whole; });
  } else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    forWindow(self[insert] = self[insert.getDest()], self[insert.getSource()],
              integers(insert.getMixedOffsets()),
              integers(insert.getMixedSizes()),
              integers(insert.getMixedStrides()), store);
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    SmallVector<int64_t> shape = self[concat.getInputs()[0]].shape;
    for (Value part : concat.getInputs().drop_front())
      shape[concat.getDim()] += self[part].shape[concat.getDim()];
    ExactTensor &result = self[concat] = ExactTensor(shape);
    SmallVector<int64_t> offsets(shape.size(), 0), strides(shape.size(), 1);
    for (Value part : concat.getInputs()) {
      forWindow(result, self[part], offsets, self[part].shape, strides, store);
      offsets[concat.getDim()] += self[part].shape[concat.getDim()];
    }
  } else {
    return false;
  }
  return true;
}

static ExactTensor constantValue(arith::ConstantOp constant) {
  ExactTensor scalar(ArrayRef<int64_t>{});
  if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
    scalar.elements[0].real = real.getValueAsDouble();
  else if (auto integer = dyn_cast<IntegerAttr>(constant.getValue()))
    scalar.elements[0].integer = integer.getValue().getSExtValue();
  else if (std::optional<Array> array = readConstant(constant))
    return *array;
  else
    refuse("a constant has no data, or an unsupported type");
  return scalar;
}

void Machine::execute(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (!knows(constant))
      (*this)[constant] = constantValue(constant);
  } else if (op->hasTrait<OpTrait::Elementwise>()) {
    executeElementwise(op);
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    setInteger(apply, evaluate(apply.getMap().getResult(0),
                               integers(apply.getDimOperands()),
                               integers(apply.getSymbolOperands())));
  } else if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    setInteger(index, (*loopIndices.back())[index.getDim()]);
  } else if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    executeGeneric(generic);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    executeLoop(loop);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (Block &taken :
         op->getRegion(integers(branch.getCondition())[0] ? 0 : 1)) {
      execute(taken);
      for (auto [result, yielded] :
           llvm::zip(op->getResults(), taken.back().getOperands()))
        (*this)[result] = (*this)[yielded];
    }
  } else if (auto system = dyn_cast<rnn::SystemOp>(op)) {
    executeSystem(*this, system);
  } else if (auto sum = dyn_cast<rnn::OuterSumOp>(op)) {
    executeOuterSum(*this, sum);
  } else if (auto gradients = dyn_cast<rnn::MemoryGradientsOp>(op)) {
    executeMemoryGradients(*this, gradients);
  } else if (auto decode = dyn_cast<rnn::DecodeOp>(op)) {
    executeDecode(*this, decode);
  } else if (auto require = dyn_cast<rnn::RequireOp>(op)) {
    if (!integers(require.getCondition())[0])
      refuse("{0}", require.getMessage());
  } else if (auto find = dyn_cast<rnn::FindSizeOp>(op)) {
    int64_t found = integers(find.getValue())[0],
            given = integers(op->getBlock()->getArgument(find.getIndex()))[0];
    if (found != given)
      refuse("the data makes a size {0}, which is {1} in this call", found,
             given);
  } else if (!executeTensorOp(op)) {
    refuse("the interpreter does not know '{0}'", op->getName().getStringRef());
  }
}

void Machine::execute(Block &block) {
  for (Operation &op : block.without_terminator())
    execute(&op);
}

llvm::Expected<std::vector<Array>> rnnc::interpret(ModuleOp module,
                                                   const Signature &signature,
                                                   ArrayRef<int64_t> sizes,
                                                   ArrayRef<Array> inputs) try {
  Block &body = Signature::findFunction(module).front();
  Machine machine;
  for (auto [argument, size] : llvm::zip(body.getArguments(), sizes))
    machine[argument].elements.assign({{.integer = size}});
  for (auto [argument, input] :
       llvm::zip_equal(body.getArguments().drop_front(sizes.size()), inputs))
    machine[argument] = input;
  machine.execute(body);
  std::vector<Array> results;
  for (auto [value, output] :
       llvm::zip(body.back().getOperands(), signature.outputs))
    results.push_back(
        machine[value].toArray(output.type == float32 ? float64 : output.type));
  return results;
} catch (const Refusal &refusal) {
  return makeError("{0}", refusal.what());
}

static void executeWithOperands(Machine &machine, Operation *op) {
  SmallVector<Value> needed;
  op->walk([&](Operation *user) {
    llvm::append_range(needed, user->getOperands());
  });
  for (Value value : needed)
    if (value.getParentBlock() == op->getBlock() && !machine.knows(value))
      executeWithOperands(machine, value.getDefiningOp());
  machine.execute(op);
}

llvm::Expected<Array> rnnc::interpretConstant(Value value,
                                              const ElementType *type) try {
  Machine machine;
  executeWithOperands(machine, value.getDefiningOp());
  return machine[value].toArray(type);
} catch (const Refusal &refusal) {
  return makeError("{0}", refusal.what());
}
