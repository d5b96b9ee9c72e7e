#include "rnnc/Support/Signature.h"
#include "kern/KernOps.h"
#include "rnnc/Runtime/Program.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace rnnc;

std::optional<int64_t> rnnc::constantOf(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  return std::nullopt;
}

AffineExpr rnnc::operandOfSign(AffineExpr expr) {
  auto division = dyn_cast<AffineBinaryOpExpr>(expr);
  return expr.getKind() == AffineExprKind::FloorDiv &&
                 division.getRHS() == signDivisor
             ? division.getLHS()
             : nullptr;
}

int64_t rnnc::evaluate(AffineExpr expr, ArrayRef<int64_t> dims,
                       ArrayRef<int64_t> symbols) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return dims[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return symbols[symbol.getPosition()];
    return *constantOf(expr);
  }
  int64_t left = evaluate(binary.getLHS(), dims, symbols);
  int64_t right = evaluate(binary.getRHS(), dims, symbols);
  if (expr.getKind() == AffineExprKind::Add)
    return left + right;
  // Only an empty tensor's indices divide by zero.
  if (expr.getKind() == AffineExprKind::Mul || right == 0)
    return left * right;
  if (expr.getKind() == AffineExprKind::CeilDiv)
    return llvm::divideCeilSigned(left, right);
  int64_t quotient = llvm::divideFloorSigned(left, right);
  return expr.getKind() == AffineExprKind::Mod ? left - quotient * right
                                               : quotient;
}

std::string rnnc::describeExtent(AffineExpr extent,
                                 ArrayRef<std::string> sizes) {
  if (auto size = dyn_cast<AffineSymbolExpr>(extent))
    return size.getPosition() < sizes.size() ? sizes[size.getPosition()]
                                             : "step";
  auto operation = dyn_cast<AffineBinaryOpExpr>(extent);
  if (!operation)
    return std::to_string(*constantOf(extent));
  if (AffineExpr operand = operandOfSign(extent))
    return "-(" + describeExtent(operand, sizes) + " < 0)";
  static constexpr const char *formats[] = {"({0} + {1})", "({0} * {1})",
                                            "({0} % {1})", "floor({0} / {1})",
                                            "ceil({0} / {1})"};
  return llvm::formatv(formats[static_cast<int>(extent.getKind())],
                       describeExtent(operation.getLHS(), sizes),
                       describeExtent(operation.getRHS(), sizes));
}

AffineExpr rnnc::expressionOf(Value extent) {
  if (std::optional<int64_t> constant = getConstantIntValue(extent))
    return getAffineConstantExpr(*constant, extent.getContext());
  if (auto size = dyn_cast<BlockArgument>(extent);
      size && isa<func::FuncOp>(size.getOwner()->getParentOp()))
    return getAffineSymbolExpr(size.getArgNumber(), extent.getContext());
  if (auto loop = extent.getDefiningOp<linalg::IndexOp>())
    return getAffineDimExpr(loop.getDim(), extent.getContext());
  if (Operation *loop = scf::getForInductionVarOwner(extent)) {
    unsigned depth = 0;
    while ((loop = loop->getParentOfType<scf::ForOp>()))
      ++depth;
    return getAffineDimExpr(depth, extent.getContext());
  }
  auto apply = extent.getDefiningOp<affine::AffineApplyOp>();
  if (!apply)
    return nullptr;
  auto operands = llvm::map_to_vector(apply.getOperands(), expressionOf);
  if (llvm::is_contained(operands, AffineExpr()))
    return nullptr;
  ArrayRef<AffineExpr> all = operands;
  unsigned numDims = apply.getMap().getNumDims();
  return apply.getMap().getResult(0).replaceDimsAndSymbols(
      all.take_front(numDims), all.drop_front(numDims));
}

AffineExpr rnnc::findTime(func::FuncOp function) {
  SmallVector<Value> extents;
  for (auto system : function.getOps<rnn::SystemOp>())
    if (!system.getOps<rnn::ShiftOp>().empty())
      extents.push_back(system.getSteps()[0]);
  for (auto insert : function.getOps<tensor::InsertSliceOp>())
    for (auto [offset, size] :
         llvm::zip(insert.getStaticOffsets(), insert.getMixedSizes()))
      if (offset > 0 && isa<Value>(size))
        extents.push_back(cast<Value>(size));
  AffineExpr time;
  for (AffineExpr extent : llvm::map_range(extents, expressionOf))
    if (extent)
      extent.walk([&](AffineExpr part) {
        time = !time && isa<AffineSymbolExpr>(part) ? part : time;
      });
  return time;
}

RankedTensorType Signature::Tensor::toMlir(MLIRContext *context) const {
  auto extents = llvm::map_to_vector(shape, [](AffineExpr extent) {
    return constantOf(extent).value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(extents, type->toMlir(context));
}

const Signature::Tensor &Signature::tensor(unsigned index) const {
  return index < inputs.size() ? inputs[index] : outputs[index - inputs.size()];
}

unsigned Signature::numStates() const {
  return llvm::count_if(inputs, [](const Tensor &input) {
    return input.carriedFrom.has_value();
  });
}

unsigned Signature::numWeights() const {
  return llvm::count_if(inputs, std::mem_fn(&Tensor::isWeight));
}

SmallVector<unsigned> Signature::publicTensors() const {
  SmallVector<unsigned> order = callOrder();
  order.pop_back_n(2 * size_t(numStates()) + numWeights());
  return order;
}

SmallVector<unsigned> Signature::callOrder() const {
  SmallVector<unsigned> order, stateInputs, stateOutputs, weights;
  for (auto [index, input] : llvm::enumerate(inputs)) {
    (input.carriedFrom ? stateInputs
     : input.isWeight  ? weights
                       : order)
        .push_back(index);
    if (input.carriedFrom)
      stateOutputs.push_back(inputs.size() + *input.carriedFrom);
  }
  for (unsigned output = 0; output < outputs.size(); ++output)
    if (!llvm::is_contained(stateOutputs, inputs.size() + output))
      order.push_back(inputs.size() + output);
  order.append(stateInputs);
  order.append(stateOutputs);
  order.append(weights);
  return order;
}

void Signature::write(func::FuncOp function) const {
  Builder builder(function);
  auto mapOf = [&](ArrayRef<AffineExpr> exprs) {
    return AffineMapAttr::get(
        AffineMap::get(0, sizes.size(), exprs, builder.getContext()));
  };
  SmallVector<Type> types[2];
  SmallVector<DictionaryAttr> attributes[2];
  for (const std::string &size : sizes) {
    types[0].push_back(builder.getIndexType());
    attributes[0].push_back(builder.getDictionaryAttr(
        builder.getNamedAttr("rnn.name", builder.getStringAttr(size))));
  }
  for (int side : {0, 1}) {
    for (const Tensor &tensor : side == 0 ? inputs : outputs) {
      RankedTensorType type = tensor.toMlir(builder.getContext());
      NamedAttrList list;
      list.append("rnn.name", builder.getStringAttr(tensor.name));
      if (tensor.type->kind == ElementType::Unsigned)
        list.append("rnn.type", builder.getStringAttr(tensor.type->name));
      if (!type.hasStaticShape())
        list.append("rnn.shape", mapOf(tensor.shape));
      if (tensor.carriedFrom)
        list.append("rnn.state",
                    builder.getI64IntegerAttr(*tensor.carriedFrom));
      if (tensor.isInPlace)
        list.append("rnn.in_place", builder.getUnitAttr());
      if (tensor.isWeight)
        list.append(weightAttr, builder.getUnitAttr());
      types[side].push_back(type);
      attributes[side].push_back(list.getDictionary(builder.getContext()));
    }
  }
  function.setType(builder.getFunctionType(types[0], types[1]));
  function.setAllArgAttrs(attributes[0]);
  function.setAllResultAttrs(attributes[1]);
  function->setAttr("rnn.version", builder.getI64IntegerAttr(formatVersion));
  SmallVector<Attribute> pairs;
  for (const Requirement &requirement : requirements)
    pairs.push_back(
        builder.getArrayAttr({mapOf(requirement.nonNegative),
                              builder.getStringAttr(requirement.message)}));
  if (!pairs.empty())
    function->setAttr("rnn.requires", builder.getArrayAttr(pairs));
}

static bool isMapOfSizes(AffineMapAttr map, size_t numSizes) {
  return map && map.getValue().getNumDims() == 0 &&
         map.getValue().getNumSymbols() == numSizes;
}

static std::optional<Signature::Tensor>
readTensor(Type mlirType, const NamedAttrList &attributes, size_t numSizes) {
  auto type = dyn_cast<RankedTensorType>(mlirType);
  auto name = dyn_cast_or_null<StringAttr>(attributes.get("rnn.name"));
  if (!type || !name || type.getRank() > maxRank)
    return std::nullopt;
  Signature::Tensor tensor{name.str(),
                           ElementType::fromMlir(type.getElementType())};
  if (auto given = dyn_cast_or_null<StringAttr>(attributes.get("rnn.type")))
    tensor.type = ElementType::fromName(given);
  auto map = dyn_cast_or_null<AffineMapAttr>(attributes.get("rnn.shape"));
  if (isMapOfSizes(map, numSizes))
    llvm::append_range(tensor.shape, map.getValue().getResults());
  else if (type.hasStaticShape())
    tensor.shape = getAffineConstantExprs(type.getShape(), type.getContext());
  if (auto state = dyn_cast_or_null<IntegerAttr>(attributes.get("rnn.state")))
    tensor.carriedFrom = state.getInt();
  tensor.isInPlace = tensor.carriedFrom && attributes.get("rnn.in_place");
  tensor.isWeight = !tensor.carriedFrom && type.hasStaticShape() &&
                    attributes.get(Signature::weightAttr);
  if (!tensor.type || tensor.toMlir(type.getContext()) != type)
    return std::nullopt;
  return tensor;
}

/// Follows the systems' lengths back, through casts, to inputs.
template <typename System>
static void findLengths(func::FuncOp function, Signature &signature) {
  for (auto system : function.getOps<System>()) {
    for (auto [given, steps] :
         llvm::zip(system.getLengths(), system.getSteps())) {
      Value source = given;
      while (auto cast = source.getDefiningOp<linalg::GenericOp>()) {
        if (cast.getInputs().size() != 1)
          break;
        source = cast.getInputs()[0];
      }
      if (auto input = dyn_cast<BlockArgument>(source))
        signature.inputs[input.getArgNumber() - signature.sizes.size()]
            .maxLength = expressionOf(steps);
    }
  }
}

static LogicalResult countFoundSizes(func::FuncOp function,
                                     Signature &signature) {
  SmallVector<rnn::FindSizeOp> finds;
  function.walk([&](rnn::FindSizeOp find) { finds.push_back(find); });
  signature.numFoundSizes = finds.size();
  DenseSet<uint64_t> seen;
  for (rnn::FindSizeOp find : finds) {
    uint64_t index = find.getIndex();
    if (find->getParentOp() != function || index >= signature.sizes.size() ||
        index + finds.size() < signature.sizes.size() ||
        !seen.insert(index).second)
      return find.emitOpError("must stand in @model itself, once for each of "
                              "the last sizes");
    for (const Signature::Tensor &input : signature.inputs)
      for (AffineExpr extent : input.shape)
        if (extent.isFunctionOfSymbol(index))
          return find.emitOpError("finds a size of the input '")
                 << input.name << "'";
  }
  return success();
}

func::FuncOp Signature::findFunction(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(functionName);
}

FailureOr<Signature> Signature::read(ModuleOp module) {
  func::FuncOp function = findFunction(module);
  if (!function || !function.getBody().hasOneBlock())
    return emitError(module.getLoc(), "no function @model of one block");
  Location loc = function.getLoc();
  auto version = function->getAttrOfType<IntegerAttr>("rnn.version");
  if (version && version.getInt() > formatVersion)
    return emitError(loc, "this file needs a newer rnnc: it has version ")
           << version.getInt();

  constexpr StringLiteral needs =
      " needs rnn.name, a supported element type and, if its shape is open, an "
      "rnn.shape of the sizes";
  Signature signature;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    auto name = function.getArgAttrOfType<StringAttr>(index, "rnn.name");
    if (type.isIndex() && name && signature.inputs.empty()) {
      signature.sizes.push_back(name.str());
    } else if (auto tensor = readTensor(type, function.getArgAttrDict(index),
                                        signature.sizes.size())) {
      signature.inputs.push_back(*tensor);
    } else {
      return emitError(loc, "argument ") << index << needs;
    }
  }
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    auto tensor = readTensor(type, function.getResultAttrDict(index),
                             signature.sizes.size());
    if (!tensor)
      return emitError(loc, "result ") << index << needs;
    signature.outputs.push_back(*tensor);
  }
  DenseSet<AffineExpr> shown;
  for (const Tensor &input : signature.inputs) {
    bool isKnown = true;
    for (AffineExpr extent : input.shape)
      extent.walk([&](AffineExpr part) {
        isKnown &= part == extent || !isa<AffineSymbolExpr>(part) ||
                   shown.contains(part);
      });
    if (!input.carriedFrom && !isKnown)
      return emitError(loc, "input '")
             << input.name
             << "': each extent must be a number or a size, or follow from an "
                "earlier input's";
    if (!input.carriedFrom)
      shown.insert_range(input.shape);
    if (input.carriedFrom &&
        (*input.carriedFrom >= signature.outputs.size() ||
         signature.outputs[*input.carriedFrom].shape != input.shape ||
         signature.outputs[*input.carriedFrom].type != input.type))
      return emitError(loc, "state '")
             << input.name << "' needs an output of its own type and shape";
  }
  if (auto pairs = function->getAttrOfType<ArrayAttr>("rnn.requires")) {
    for (Attribute element : pairs) {
      auto pair = dyn_cast<ArrayAttr>(element);
      auto map = pair && pair.size() == 2 && isa<StringAttr>(pair[1])
                     ? dyn_cast<AffineMapAttr>(pair[0])
                     : nullptr;
      if (!isMapOfSizes(map, signature.sizes.size()) ||
          map.getValue().getNumResults() != 1)
        return emitError(loc, "rnn.requires holds [map, message] pairs");
      signature.requirements.push_back(
          {map.getValue().getResult(0), cast<StringAttr>(pair[1]).str()});
    }
  }
  if (failed(countFoundSizes(function, signature)))
    return failure();
  findLengths<rnn::SystemOp>(function, signature);
  findLengths<kern::SystemOp>(function, signature);
  return signature;
}
