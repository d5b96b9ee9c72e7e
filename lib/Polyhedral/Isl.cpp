#include "Isl.h"

#include "mlir/IR/Diagnostics.h"

#include <isl/options.h>

using namespace mlir;
using namespace rnnc;

LogicalResult polyhedral::withIsl(Location loc,
                                  function_ref<void(isl::ctx)> body) {
  std::unique_ptr<isl_ctx, void (*)(isl_ctx *)> context(isl_ctx_alloc(),
                                                        isl_ctx_free);
  isl_options_set_on_error(context.get(), ISL_ON_ERROR_CONTINUE);
  // Far above what any generated schedule needs; it bounds hand-written ones.
  isl_ctx_set_max_operations(context.get(), 2'000'000'000);
  try {
    body(context.get());
    return success();
  } catch (const LocatedRefusal &refusal) {
    return emitError(refusal.loc, refusal.what());
  } catch (const Refusal &refusal) {
    return emitError(loc, refusal.what());
  } catch (const isl::exception &error) {
    return emitError(loc, "isl failed: ") << error.what();
  }
}

bool polyhedral::withinQuota(isl::ctx ctx, unsigned long operations,
                             function_ref<void()> body) {
  unsigned long outer = isl_ctx_get_max_operations(ctx.get());
  isl_ctx_reset_operations(ctx.get());
  isl_ctx_set_max_operations(ctx.get(), operations);
  bool finished = true;
  try {
    body();
  } catch (const isl::exception &) {
    // isl reports an exhausted quota as whatever failed next.
    finished = false;
  }
  isl_ctx_reset_error(ctx.get());
  isl_ctx_reset_operations(ctx.get());
  isl_ctx_set_max_operations(ctx.get(), outer);
  return finished;
}

isl::map polyhedral::keepRange(const isl::map &map, unsigned first,
                               unsigned count) {
  unsigned end = first + count;
  return call(isl_map_project_out,
              call(isl_map_project_out, map, isl_dim_out, end,
                   map.range_tuple_dim() - end),
              isl_dim_out, 0, first);
}

isl::map polyhedral::keepDomain(const isl::map &map, unsigned first,
                                unsigned count) {
  return keepRange(map.reverse(), first, count).reverse();
}

isl::map polyhedral::dropParameter(const isl::map &map, const char *name) {
  int position = isl_map_find_dim_by_name(map.get(), isl_dim_param, name);
  return position < 0
             ? map
             : call(isl_map_project_out, map, isl_dim_param, position, 1);
}

std::optional<int64_t> polyhedral::largest(const isl::set &set,
                                           unsigned dimension) {
  isl::val value = set.dim_max_val(static_cast<int>(dimension));
  return value.is_int() ? std::optional(value.num_si()) : std::nullopt;
}

std::optional<int64_t> polyhedral::onlyValue(const isl::set &set,
                                             unsigned dimension) {
  std::optional<int64_t> value = largest(set, dimension);
  return value && set.dim_min_val(static_cast<int>(dimension)).eq(*value)
             ? value
             : std::nullopt;
}

int64_t polyhedral::coefficientOf(const isl::aff &function, isl_dim_type type,
                                  int position) {
  return isl::manage(
             isl_aff_get_coefficient_val(function.get(), type, position))
      .num_si();
}
